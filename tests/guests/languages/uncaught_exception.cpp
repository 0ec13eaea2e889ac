// An uncaught exception aborts.
// status: 134
#include <stdexcept>

int main() { throw std::logic_error("nobody catches this"); }
