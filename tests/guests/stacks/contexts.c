// Coroutines switch stacks in the middle of nested calls.
// build: -O2
// build: -O0
#include "../guest.h"
#include <ucontext.h>

static ucontext_t scheduler, tasks[3];

NOINLINE static void descend(int task, int depth) {
    if (depth) descend(task, depth - 1);
    OK(swapcontext(&tasks[task], &scheduler));
    printf("%d at %d\n", task, depth);
}

TEST {
    for (int i = 0; i < 3; i++) {
        getcontext(&tasks[i]);
        tasks[i].uc_stack = (stack_t){malloc(1 << 16), 0, 1 << 16};
        tasks[i].uc_link = &scheduler;
        makecontext(&tasks[i], (void (*)(void))descend, 2, i, 3);
    }
    for (int turn = 0; turn < 15; turn++) OK(swapcontext(&scheduler, &tasks[turn % 3]));
}
