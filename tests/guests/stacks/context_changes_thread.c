// A coroutine starts in one thread and ends in another.
#include "../guest.h"
#include <ucontext.h>

static ucontext_t caller, task;
static char stack[1 << 16];

static void travel(void) {
    pid_t first = gettid();
    OK(swapcontext(&task, &caller));
    printf("%d\n", gettid() != first);
}

TEST {
    getcontext(&task);
    task.uc_stack = (stack_t){stack, 0, sizeof stack};
    task.uc_link = &caller;
    makecontext(&task, travel, 0);
    OK(swapcontext(&caller, &task));
    join(THREAD(OK(swapcontext(&caller, &task))));
}
