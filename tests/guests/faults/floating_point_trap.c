// An unmasked floating-point exception raises SIGFPE.
// build: -lm
#include "../guest.h"
#include <fenv.h>

HANDLER(inspect) {
    CHECK(info->si_code == FPE_FLTDIV && info->si_addr == (void *)REGISTER(RIP));
    _exit(0);
}

TEST {
    volatile double zero = 0;
    handle(SIGFPE, inspect, 0);
    feenableexcept(FE_DIVBYZERO);
    zero = 1 / zero;
    CHECK(false);
}
