// With SA_RESETHAND the second signal is fatal.
// status: 138
#include "../guest.h"

TEST {
    struct sigaction now;
    handle(SIGUSR1, count_signal, SA_RESETHAND);
    raise(SIGUSR1);
    OK(sigaction(SIGUSR1, NULL, &now));
    CHECK(signals_counted == 1 && now.sa_handler == SIG_DFL);
    raise(SIGUSR1);
}
