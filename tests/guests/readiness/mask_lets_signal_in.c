// A signal that is blocked outside the wait interrupts it.
#include "../guest.h"
#include <sys/epoll.h>

TEST {
    sigset_t none = {};
    struct epoll_event event;
    handle(SIGUSR1, count_signal, 0);
    mask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    FAILS(ppoll(NULL, 0, NULL, &none), EINTR);
    raise(SIGUSR1);
    FAILS(pselect(0, NULL, NULL, NULL, NULL, &none), EINTR);
    raise(SIGUSR1);
    FAILS(epoll_pwait(epoll_create1(0), &event, 1, -1, &none), EINTR);
    raise(SIGUSR1);
    FAILS(ppoll(NULL, 0, &(struct timespec){}, &none), EINTR);
    CHECK(signals_counted == 4 && is_blocked(SIGUSR1));
}
