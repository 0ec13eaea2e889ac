// `poll` waits for another thread, and marks each descriptor.
#include "../guest.h"

static int ends[2];

TEST {
    OK(pipe(ends));
    struct pollfd watched[] = {{-1, POLLIN, 7}, {ends[0], POLLIN, 7}, {99, POLLIN, 7}};
    CHECK(poll(watched, 3, 0) == 1 && watched[2].revents == POLLNVAL && poll(watched, 2, 2) == 0);
    LATER(put(ends[1], "x"));
    CHECK(poll(watched, 2, -1) == 1 && watched[0].revents == 0 && watched[1].revents == POLLIN);
}
