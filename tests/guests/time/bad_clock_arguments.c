// A clock call reports a bad clock or pointer, and does not crash.
#include "../guest.h"

TEST {
    struct timespec now;
    FAILS(syscall(SYS_clock_gettime, 99, &now), EINVAL);
    FAILS(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, before_guard()), EFAULT);
    FAILS(syscall(SYS_gettimeofday, before_guard(), NULL), EFAULT);
    FAILS(syscall(SYS_time, before_guard()), EFAULT);
    OK(syscall(SYS_clock_getres, CLOCK_MONOTONIC, NULL));
}
