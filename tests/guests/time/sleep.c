// Relative and absolute sleeps last at least as long as asked.
#include "../guest.h"

TEST {
    int64_t start = now_ns();
    sleep_ms(3);
    CHECK(now_ns() - start >= 3000000);
    int64_t end = now_ns() + 3000000;
    struct timespec deadline = {end / 1000000000, end % 1000000000};
    CHECK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == 0 && now_ns() >= end);
}
