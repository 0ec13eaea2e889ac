// Each way of sending waits for room.
#include "../guest.h"
#include <sys/sendfile.h>

static int ends[2];

TEST {
    int file = file_with("file", "x");
    struct msghdr message = {.msg_iov = &(struct iovec){"x", 1}, .msg_iovlen = 1};
    for (int way = 0; way < 3; way++) {
        OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        fill(ends[0]);
        pthread_t reader = LATER(static char bytes[1 << 20]; while (OK(read(ends[1], bytes, sizeof bytes))) {});
        CHECK((way == 0 ? send(ends[0], "x", 1, 0) : way == 1 ? sendmsg(ends[0], &message, 0) : sendfile(ends[0], file, NULL, 1)) == 1);
        OK(shutdown(ends[0], SHUT_WR));
        join(reader);
    }
}
