// Each thread has its own SSE and x87 rounding mode.
// build: -frounding-math -lm
#include "../guest.h"
#include <fenv.h>
#include <math.h>

static void rounds(int mode, int expected) {
    volatile double half = 1.5;
    volatile long double long_half = 1.5;
    fesetround(mode);
    for (int i = 0; i < 50; i++) {
        sched_yield();
        CHECK(lrint(half) == expected && lrintl(long_half) == expected);
    }
}

int main(void) {
    pthread_t other = THREAD(rounds(FE_DOWNWARD, 1));
    rounds(FE_UPWARD, 2);
    join(other);
}
