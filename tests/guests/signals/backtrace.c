// The unwinder walks from a handler through the signal frame.
#include "../guest.h"
#include <execinfo.h>

static void *caller;

HANDLER(unwind) {
    void *frames[32];
    for (int i = backtrace(frames, 32); i--;) signals_counted += frames[i] == caller;
}

NOINLINE static void interrupted(void) {
    caller = __builtin_return_address(0);
    raise(SIGUSR1);
    CHECK(signals_counted == 1);
}

TEST {
    handle(SIGUSR1, unwind, 0);
    interrupted();
}
