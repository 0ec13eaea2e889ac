// Both sides of a fork in a handler return through the same frame.
#include "../guest.h"

static volatile pid_t child = -1;
HANDLER(split) { child = _Fork(); }

TEST {
    handle(SIGUSR1, split, 0);
    raise(SIGUSR1);
    if (child == 0) _exit(6);
    EXITS(child, 6);
}
