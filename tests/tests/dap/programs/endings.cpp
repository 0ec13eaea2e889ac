// Ends in the way that its argument names, after an exception that is caught.
#include <cassert>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <string>

static void fail_deep(int depth) {
    if (depth == 0)
        throw std::runtime_error("out of depth"); // @throw
    fail_deep(depth - 1); // @descend
}

static int survive() {
    int outcome = 0;
    try {
        fail_deep(3); // @try
        outcome = 1;
    } catch (const std::exception &) { // @catch
        outcome = 2; // @handle
    }
    return outcome;
}

static int refuse() {
    throw 7;
}

static int agree() {
    return 1;
}

struct Composed : std::runtime_error {
    int code;
    mutable std::string text;
    explicit Composed(int code) : std::runtime_error("not this"), code(code) {}
    const char *what() const noexcept override {
        text = "put together from code " + std::to_string(code);
        return text.c_str();
    }
};

int main(int, char **argv) {
    for (auto answer : {refuse, agree}) {
        try {
            answer();
        } catch (int) {
        }
    }
    std::string way = argv[1];
    int outcome = survive();
    std::stringstream log;
    log << "outcome " << outcome;
    if (way == "uncaught")
        throw std::logic_error("nobody catches this"); // @uncaught
    if (way == "composed")
        throw Composed(outcome); // @composed
    if (way == "rethrow") {
        try {
            std::rethrow_exception(std::make_exception_ptr(std::range_error("thrown again")));
        } catch (...) {
            survive();
            throw; // @rethrow
        }
    }
    if (way == "assert")
        assert(outcome == 1); // @assert
    if (way == "abort")
        std::abort(); // @abort
    if (way == "fault")
        *(volatile int *)16 = outcome; // @fault
    return 0;
}
