// A read of a timer descriptor waits for it.
#include "../guest.h"
#include <sys/timerfd.h>

TEST {
    int timer = OK(timerfd_create(CLOCK_MONOTONIC, 0));
    struct itimerspec setting = {{9, 0}, {0, 3000000}}, old = {{1, 1}}, current;
    uint64_t expirations = 0;
    OK(timerfd_settime(timer, 0, &setting, &old));
    CHECK(read(timer, &expirations, 8) == 8 && expirations >= 1 && old.it_interval.tv_sec == 0);
    OK(timerfd_gettime(timer, &current));
    CHECK(current.it_interval.tv_sec == 9);
    OBSERVE(current);
}
