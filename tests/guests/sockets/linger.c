// A lingering close waits until another thread has read everything.
#include "../guest.h"

static int ends[2];

TEST {
    tcp_pair(ends);
    OK(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){PAGE}, sizeof(int)));
    fill(ends[0]);
    OK(setsockopt(ends[0], SOL_SOCKET, SO_LINGER, &(struct linger){1, 1000}, sizeof(struct linger)));
    pthread_t reader = LATER(static char bytes[1 << 16]; while (OK(read(ends[1], bytes, sizeof bytes))) {});
    OK(close(ends[0]));
    join(reader);
}
