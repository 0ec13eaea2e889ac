// A handler makes a spinning thread call a function, as Go's preemption does.
#include "../guest.h"

static void injected(void) {
    put(1, "injected\n");
    _exit(0);
}

HANDLER(redirect) {
    signal(SIGALRM, SIG_IGN);
    REGISTER(RSP) = (REGISTER(RSP) - 256 & -16) - 8;
    REGISTER(RIP) = (greg_t)injected;
}

TEST {
    handle(SIGALRM, redirect, 0);
    alarm_every_us(2000);
    for (;;) {}
}
