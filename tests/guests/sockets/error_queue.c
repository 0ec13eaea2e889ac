// A datagram that nobody took comes back on the error queue.
#include "../guest.h"

TEST {
    struct sockaddr_in address;
    char bytes[8] = {}, control[128] = {};
    struct msghdr message = {NULL, 0, &(struct iovec){bytes, 7}, 1, control, sizeof control};
    // It is connected to itself, so it holds the port and accepts no other sender.
    OK(connect(bound_socket(SOCK_DGRAM, &address), &address, sizeof address));
    int sender = connected_socket(SOCK_DGRAM, &address);
    OK(setsockopt(sender, IPPROTO_IP, IP_RECVERR, &(int){1}, sizeof(int)));
    put(sender, "lost");
    CHECK(poll(&(struct pollfd){sender}, 1, -1) == 1 && recvmsg(sender, &message, MSG_ERRQUEUE) == 4);
    CHECK(!strcmp(bytes, "lost") && *(int *)CMSG_DATA(CMSG_FIRSTHDR(&message)) == ECONNREFUSED);
}
