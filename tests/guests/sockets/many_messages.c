// `sendmmsg` and `recvmmsg` store each message's length, and leave the unused ones alone.
#include "../guest.h"

static int ends[2];
static struct iovec texts[] = {{"a", 1}, {"bcd", 3}};
static struct mmsghdr out[] = {{{.msg_iov = texts, .msg_iovlen = 1}}, {{.msg_iov = texts, .msg_iovlen = 2}}};

TEST {
    char bytes[] = "...............";
    struct iovec rooms[] = {{bytes, 5}, {bytes + 5, 5}, {bytes + 10, 5}};
    struct mmsghdr in[3];
    struct timespec timeout = {100, 0};
    for (int i = 0; i < 3; i++) in[i] = (struct mmsghdr){{.msg_iov = rooms + i, .msg_iovlen = 1}, 99};
    OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    pthread_t sender = LATER(CHECK(sendmmsg(ends[0], out, 2, 0) == 2));
    CHECK(recvmmsg(ends[1], in, 2, 0, &timeout) == 2 && timeout.tv_sec < 100);
    join(sender);
    put(ends[0], "Z");
    CHECK(recvmmsg(ends[1], in, 3, MSG_WAITFORONE, NULL) == 1);
    printf("%s %u %u %u %u\n", bytes, out[1].msg_len, in[0].msg_len, in[1].msg_len, in[2].msg_len);
}
