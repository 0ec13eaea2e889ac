// Some calls fail with EINTR even with SA_RESTART.
#include "../guest.h"
#include <sys/epoll.h>

TEST {
    int ends[2];
    struct epoll_event event;
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    OK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){100, 0}, sizeof(struct timeval)));
    handle(SIGALRM, count_signal, SA_RESTART);
    alarm_every_us(2000);
    FAILS(poll(NULL, 0, -1), EINTR);
    FAILS(select(0, NULL, NULL, NULL, NULL), EINTR);
    FAILS(epoll_wait(epoll_create1(0), &event, 1, -1), EINTR);
    FAILS(read(ends[0], &event, 1), EINTR);
    FAILS(pause(), EINTR);
}
