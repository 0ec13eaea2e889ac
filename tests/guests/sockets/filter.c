// SO_GET_FILTER counts its length in instructions, not bytes.
#include "../guest.h"
#include <linux/filter.h>

TEST {
    struct sock_filter program[] = {BPF_STMT(BPF_LD | BPF_IMM, 5), BPF_STMT(BPF_RET | BPF_K, 77)}, copy[2] = {};
    int filtered = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
    OK(setsockopt(filtered, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){2, program}, sizeof(struct sock_fprog)));
    OK(getsockopt(filtered, SOL_SOCKET, SO_GET_FILTER, copy, &(socklen_t){2}));
    CHECK(!memcmp(copy, program, sizeof program));
}
