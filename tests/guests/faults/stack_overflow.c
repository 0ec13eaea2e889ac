// Endless recursion dies of SIGSEGV.
// build: -O0 -w
// status: 139
#include "../guest.h"

static int descend(int depth) {
    volatile char frame[500] = {};
    return descend(depth + 1) + frame[0];
}

TEST {
    descend(0);
}
