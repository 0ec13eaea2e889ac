// An interrupted `ppoll` clears `revents` and stores the time that is left.
#include "../guest.h"

TEST {
    struct pollfd watched = {-1, POLLIN, 7};
    struct timespec timeout = {100, 0};
    handle(SIGALRM, count_signal, 0);
    alarm_every_us(3000);
    FAILS(syscall(SYS_ppoll, &watched, 1, &timeout, NULL, 8), EINTR);
    CHECK(watched.revents == 0 && timeout.tv_sec < 100);
    OBSERVE(timeout);
}
