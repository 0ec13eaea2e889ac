// An interrupted sleep stores the time that is left, even with SA_RESTART.
#include "../guest.h"

TEST {
    struct timespec request = {100, 0}, left = {}, also_left = {};
    handle(SIGALRM, count_signal, SA_RESTART);
    alarm_every_us(3000);
    FAILS(syscall(SYS_nanosleep, &request, &left), EINTR);
    CHECK(clock_nanosleep(CLOCK_MONOTONIC, 0, &request, &also_left) == EINTR);
    CHECK(left.tv_sec > 50 && also_left.tv_sec > 50);
    OBSERVE(left);
}
