// Each way of waiting on epoll blocks, and writes just the events that it returns.
#include "../guest.h"
#include <sys/epoll.h>

static int ends[2];

TEST {
    int set = OK(epoll_create1(0));
    OK(pipe(ends));
    OK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN | EPOLLET, {.u64 = -2}}));
    for (int way = 0; way < 3; way++) {
        struct epoll_event events[2] = {{}, {7}};
        CHECK(epoll_wait(set, events, 2, 0) == 0);
        LATER(put(ends[1], "x"));
        int count = way == 0 ? epoll_wait(set, events, 2, -1) : way == 1 ? syscall(SYS_epoll_pwait2, set, events, 2, NULL, NULL, 8) : -1;
        if (count < 0) count = epoll_pwait(set, events, 2, -1, NULL);
        CHECK(count == 1 && events[0].data.u64 == -2 && events[1].events == 7 && gives(ends[0], "x"));
    }
}
