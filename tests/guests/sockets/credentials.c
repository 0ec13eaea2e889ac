// Credentials come as an option and as a control message, which may be cut short.
#include "../guest.h"

TEST {
    int ends[2];
    char byte;
    struct ucred peer;
    struct { struct cmsghdr header; struct ucred sender; } control = {.sender.uid = 12345};
    struct msghdr message = {NULL, 0, &(struct iovec){&byte, 1}, 1, &control, CMSG_LEN(sizeof(pid_t))};
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    OK(getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}));
    OK(setsockopt(ends[1], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)));
    put(ends[0], "x");
    CHECK(recvmsg(ends[1], &message, 0) == 1 && message.msg_flags == MSG_CTRUNC);
    CHECK(peer.pid == getpid() && control.sender.pid == getpid() && control.sender.uid == 12345);
}
