// Options write as much as they say, and a failure can still write the length.
#include "../guest.h"
#include <netinet/tcp.h>

TEST {
    int ends[2];
    struct { char info[512], algorithm[16]; int type; socklen_t lengths[3]; } answers = {.lengths = {512, 16, 2}};
    tcp_pair(ends);
    OK(getsockopt(ends[0], IPPROTO_TCP, TCP_INFO, answers.info, &answers.lengths[0]));
    OK(getsockopt(ends[0], IPPROTO_TCP, TCP_CONGESTION, answers.algorithm, &answers.lengths[1]));
    OK(getsockopt(ends[0], SOL_SOCKET, SO_TYPE, &answers.type, &answers.lengths[2]));
    printf("%u %s %d\n", answers.lengths[0], answers.algorithm, answers.type);
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    SHOW(getsockopt(ends[0], SOL_SOCKET, SO_PEERGROUPS, answers.info, &answers.lengths[2]));
    SHOW(socketpair(AF_INET, SOCK_STREAM, 0, ends));
    OBSERVE(answers), OBSERVE(ends);
}
