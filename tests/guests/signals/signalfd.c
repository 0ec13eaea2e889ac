// Blocked signals are read from a descriptor.
#include "../guest.h"
#include <sys/signalfd.h>

TEST {
    struct signalfd_siginfo info[3];
    sigset_t set = mask(SIG_BLOCK, SIGRTMIN);
    int signals = OK(signalfd(-1, &set, 0));
    raise(SIGRTMIN), raise(SIGRTMIN);
    CHECK(read(signals, info, sizeof info) == 2 * sizeof *info && info[1].ssi_pid == getpid());
    LATER(sigqueue(getpid(), SIGRTMIN, (union sigval){7}));
    CHECK(read(signals, info, sizeof info) == sizeof *info && info[0].ssi_int == 7);
}
