// A vfork child shares memory, and its parent waits until it exits.
// build: -pie
// build: -static
#include "../guest.h"

static volatile int written;

TEST {
    pid_t parent = getpid(), child = OK(vfork());
    if (child == 0) {
        sleep_ms(2);
        written = getppid();
        _exit(3);
    }
    CHECK(written == parent);
    EXITS(child, 3);
}
