// An unhandled fault ends the process with its signal.
// build: -pie
// build: -static
// status: 139
#include "../guest.h"

TEST {
    puts("before");
    *(volatile int *)8 = 1;
}
