// A receive gives up after its timeout.
#include "../guest.h"

TEST {
    int ends[2];
    char byte;
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    OK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 3000}, sizeof(struct timeval)));
    FAILS(recv(ends[0], &byte, 1, 0), EAGAIN);
}
