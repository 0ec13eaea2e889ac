// A timer's handler switches between user-level threads.
#include "../guest.h"
#include <ucontext.h>

static ucontext_t tasks[2];
static volatile long work;
static void labour(void) { for (mask(SIG_UNBLOCK, SIGALRM);;) work++; }

HANDLER(switch_task) {
    int from = signals_counted++ % 2;
    swapcontext(&tasks[from], &tasks[!from]);
}

TEST {
    mask(SIG_BLOCK, SIGALRM);
    getcontext(&tasks[1]);
    tasks[1].uc_stack = (stack_t){pages(32, READ_WRITE), 0, 32 * PAGE};
    makecontext(&tasks[1], labour, 0);
    handle(SIGALRM, switch_task, 0);
    alarm_every_us(1000);
    for (mask(SIG_UNBLOCK, SIGALRM); signals_counted < 10;) {}
    mask(SIG_BLOCK, SIGALRM);
    OBSERVE(work);
}
