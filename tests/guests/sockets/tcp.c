// `accept` and `recv` wait for another thread, and report its address.
#include "../guest.h"

static struct sockaddr_in address;

TEST {
    struct sockaddr_in peer = {}, again = {};
    socklen_t length = 100, short_length = 4;
    char bytes[8] = {};
    int listener = bound_socket(SOCK_STREAM, &address);
    OK(listen(listener, 1));
    LATER(int client = connected_socket(SOCK_STREAM, &address); put(client, "abc"); sleep_ms(3); put(client, "def"));
    int server = OK(accept4(listener, &peer, &length, SOCK_CLOEXEC));
    CHECK(length == sizeof peer && peer.sin_addr.s_addr == address.sin_addr.s_addr);
    OK(getpeername(server, &again, &short_length));
    CHECK(short_length == sizeof peer && again.sin_port == peer.sin_port && again.sin_addr.s_addr == 0);
    CHECK(recv(server, bytes, 6, MSG_WAITALL) == 6 && !strcmp(bytes, "abcdef"));
}
