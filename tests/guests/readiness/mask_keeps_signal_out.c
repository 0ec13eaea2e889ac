// A signal that is blocked during the wait does not end it.
#include "../guest.h"

static pthread_t waiter;
static int ends[2];

TEST {
    sigset_t all;
    sigfillset(&all);
    OK(pipe(ends));
    waiter = pthread_self();
    handle(SIGUSR1, count_signal, 0);
    LATER(pthread_kill(waiter, SIGUSR1); sleep_ms(5); put(ends[1], "x"));
    CHECK(ppoll(&(struct pollfd){ends[0], POLLIN}, 1, NULL, &all) == 1);
    CHECK(signals_counted == 1 && !is_blocked(SIGUSR1));
}
