// C++ exceptions unwind through destructors, are rethrown, and cross threads.
// build: -O2
// build: -O0
// build: -static
#include <cstdio>
#include <future>
#include <stdexcept>

struct Guard {
    int depth;
    ~Guard() { std::printf("%d\n", depth); }
};

[[gnu::noipa]] static int descend(int depth) {
    Guard guard{depth};
    if (depth == 0) throw std::runtime_error("bottom");
    return depth < 0 ? 0 : descend(depth - 1);
}

int main() {
    try {
        std::async(std::launch::async, descend, 3).get();
    } catch (const std::exception &error) {
        std::puts(error.what());
    }
}
