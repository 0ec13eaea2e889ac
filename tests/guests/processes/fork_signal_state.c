// A child inherits handlers and the mask, but no pending signal or timer.
#include "../guest.h"

TEST {
    handle(SIGUSR1, count_signal, 0);
    mask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    alarm(100);
    pid_t child = CHILD({
        CHECK(is_blocked(SIGUSR1) && alarm(0) == 0);
        mask(SIG_UNBLOCK, SIGUSR1);
        raise(SIGUSR1);
        _exit(signals_counted);
    });
    EXITS(child, 1);
}
