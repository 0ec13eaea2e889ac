// Ignoring a pending signal discards it.
#include "../guest.h"

TEST {
    mask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    signal(SIGUSR1, SIG_IGN);
    handle(SIGUSR1, count_signal, 0);
    mask(SIG_UNBLOCK, SIGUSR1);
    CHECK(signals_counted == 0);
}
