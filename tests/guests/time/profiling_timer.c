// Timers that count processor time interrupt a loop with no system calls.
#include "../guest.h"

TEST {
    struct itimerval timer = {{0, 1000}, {0, 1000}};
    handle(SIGPROF, count_signal, 0);
    handle(SIGVTALRM, count_signal, 0);
    OK(setitimer(ITIMER_PROF, &timer, NULL));
    OK(setitimer(ITIMER_VIRTUAL, &timer, NULL));
    while (signals_counted < 4) {}
}
