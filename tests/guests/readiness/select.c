// `select` rewrites its sets and its timeout.
#include "../guest.h"

static int ends[2];

TEST {
    fd_set readable = {}, exceptional = {};
    struct timeval timeout = {100, 0};
    OK(pipe(ends));
    OK(dup2(ends[0], 200));
    FD_SET(200, &readable), FD_SET(ends[1], &readable), FD_SET(200, &exceptional);
    LATER(put(ends[1], "x"));
    CHECK(syscall(SYS_select, 201, &readable, NULL, &exceptional, &timeout) == 1);
    CHECK(FD_ISSET(200, &readable) && !FD_ISSET(ends[1], &readable) && !FD_ISSET(200, &exceptional));
    CHECK(timeout.tv_sec < 100);
    OBSERVE(timeout);
}
