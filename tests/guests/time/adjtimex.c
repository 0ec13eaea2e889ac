// Reading the state of the system clock fills the whole structure.
#include "../guest.h"
#include <sys/timex.h>

TEST {
    struct timex states[2] = {};
    OK(syscall(SYS_adjtimex, &states[0]));
    OK(clock_adjtime(CLOCK_REALTIME, &states[1]));
    CHECK(states[0].tick > 0 && states[1].time.tv_sec > 0);
    OBSERVE(states);
}
