// A connection that fails in the background reports its error through an option.
#include "../guest.h"

TEST {
    struct sockaddr_in address;
    int error = 0, client = OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
    bound_socket(SOCK_STREAM, &address);
    FAILS(connect(client, &address, sizeof address), EINPROGRESS);
    CHECK(poll(&(struct pollfd){client, POLLOUT}, 1, -1) == 1);
    OK(getsockopt(client, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}));
    CHECK(error == ECONNREFUSED);
}
