// Signals that are unblocked together stack their frames, so the last one's handler runs first.
#include "../guest.h"

HANDLER(show) { printf("%d\n", number); }

TEST {
    int numbers[] = {SIGHUP, SIGUSR1, SIGTERM};
    sigset_t none = {};
    for (int i = 0; i < 3; i++) handle(numbers[i], show, 0), mask(SIG_BLOCK, numbers[i]), raise(numbers[i]);
    OK(sigprocmask(SIG_SETMASK, &none, NULL));
}
