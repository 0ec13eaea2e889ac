// `longjmp` leaves many frames at once, many times.
// build: -O0
// build: -O2 -D_FORTIFY_SOURCE=2 -w
#include "../guest.h"
#include <setjmp.h>

static jmp_buf top;

NOINLINE static int descend(int depth) {
    if (depth == 0) longjmp(top, 1);
    return depth < 0 ? 0 : descend(depth - 1) * descend(-1);
}

TEST {
    volatile int jumps = 0;
    setjmp(top);
    if (++jumps < 1000) descend(jumps % 50);
    CHECK(jumps == 1000);
}
