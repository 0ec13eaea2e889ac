// Every clock replays.
// build: -pie
// build: -static
// varies: the times
#include "../guest.h"

TEST {
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_BOOTTIME; clock++) {
        struct timespec first, second, resolution;
        OK(clock_gettime(clock, &first));
        OK(syscall(SYS_clock_gettime, clock, &second));
        OK(clock_getres(clock, &resolution));
        CHECK(second.tv_sec >= first.tv_sec);
        printf("%ld.%09ld %ld %ld\n", first.tv_sec, first.tv_nsec, second.tv_nsec, resolution.tv_nsec);
    }
}
