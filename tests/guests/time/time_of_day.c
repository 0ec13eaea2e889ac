// The older clock calls agree with each other.
#include "../guest.h"

TEST {
    struct timeval now;
    struct timezone zone = {-1, -1};
    time_t stored = 0;
    OK(gettimeofday(&now, NULL));
    OK(syscall(SYS_gettimeofday, NULL, &zone));
    CHECK(syscall(SYS_time, &stored) == stored && labs(stored - now.tv_sec) < 60 && time(NULL) >= stored);
    CHECK(zone.tz_dsttime != -1);
    OBSERVE(now);
}
