// `sigtimedwait` takes a blocked signal without running its handler.
#include "../guest.h"

TEST {
    siginfo_t info;
    handle(SIGUSR1, count_signal, 0);
    sigset_t set = mask(SIG_BLOCK, SIGUSR1);
    FAILS(sigtimedwait(&set, &info, &(struct timespec){}), EAGAIN);
    FAILS(sigtimedwait(&set, &info, &(struct timespec){0, 1000000}), EAGAIN);
    LATER(sigqueue(getpid(), SIGUSR1, (union sigval){7}));
    CHECK(sigwaitinfo(&set, &info) == SIGUSR1 && info.si_value.sival_int == 7 && signals_counted == 0);
}
