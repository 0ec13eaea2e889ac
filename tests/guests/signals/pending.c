// A blocked signal stays pending, once, and arrives when it is unblocked.
#include "../guest.h"

TEST {
    sigset_t pending;
    handle(SIGUSR1, count_signal, 0);
    mask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1), raise(SIGUSR1);
    OK(sigpending(&pending));
    CHECK(sigismember(&pending, SIGUSR1) && signals_counted == 0);
    mask(SIG_UNBLOCK, SIGUSR1);
    OK(sigpending(&pending));
    CHECK(!sigismember(&pending, SIGUSR1) && signals_counted == 1);
}
