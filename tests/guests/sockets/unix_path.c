// Connecting to a full queue waits for another thread to accept.
#include "../guest.h"
#include <sys/un.h>

static int listener;

TEST {
    struct sockaddr_un address = {AF_UNIX, "socket"}, seen = {};
    socklen_t length = sizeof seen;
    listener = OK(socket(AF_UNIX, SOCK_STREAM, 0));
    OK(bind(listener, &address, sizeof address));
    OK(listen(listener, 0));
    OK(connect(socket(AF_UNIX, SOCK_STREAM, 0), &address, sizeof address));
    LATER(OK(accept(listener, NULL, NULL)));
    OK(connect(socket(AF_UNIX, SOCK_STREAM, 0), &address, sizeof address));
    OK(getsockname(listener, &seen, &length));
    printf("%u %s\n", length, seen.sun_path);
}
