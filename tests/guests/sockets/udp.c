// A datagram that is too long is cut, and MSG_TRUNC gives its real length.
#include "../guest.h"

static struct sockaddr_in address;

TEST {
    struct sockaddr_in sender = {};
    socklen_t length = sizeof sender;
    char bytes[] = "........";
    int receiver = bound_socket(SOCK_DGRAM, &address);
    LATER(OK(sendto(socket(AF_INET, SOCK_DGRAM, 0), "0123456789", 10, 0, &address, sizeof address)));
    CHECK(recvfrom(receiver, bytes, 4, MSG_TRUNC, &sender, &length) == 10 && sender.sin_port != 0);
    FAILS(recv(receiver, bytes, 4, MSG_DONTWAIT), EAGAIN);
    puts(bytes);
    OBSERVE(sender);
}
