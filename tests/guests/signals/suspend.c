// `sigsuspend` swaps the mask until a handler has run.
#include "../guest.h"

static pthread_t sleeper;

HANDLER(inspect) {
    CHECK(sigismember(&((ucontext_t *)context)->uc_sigmask, SIGUSR1) && !is_blocked(SIGUSR2));
    signals_counted++;
}

TEST {
    sigset_t none = {};
    sleeper = pthread_self();
    handle(SIGUSR1, inspect, 0);
    mask(SIG_BLOCK, SIGUSR1), mask(SIG_BLOCK, SIGUSR2);
    raise(SIGUSR1);
    FAILS(sigsuspend(&none), EINTR);
    LATER(pthread_kill(sleeper, SIGUSR1));
    FAILS(sigsuspend(&none), EINTR);
    CHECK(signals_counted == 2 && is_blocked(SIGUSR1) && is_blocked(SIGUSR2));
}
