// Built with optimisation: one function is inlined twice, and one ends in a tail call.
volatile int sink;

static inline __attribute__((always_inline)) void note(int value) {
    sink = value; // @note_first
    sink = value + 1; // @note_second
}

__attribute__((noinline)) void finish(int value) {
    sink = value * 2; // @finish
    sink = value * 3;
}

__attribute__((noinline)) void forward(int value) {
    sink = value; // @forward
    finish(value + sink); // @tail_call
}

int main(int count, char **arguments) {
    sink = 1; // @first
    note(count); // @inline_once
    sink = 2; // @between
    note(count + 5); // @inline_twice
    forward(count); // @call
    sink = 3; // @after
    return 0;
}
