// `recvmsg` fills the name, the data, the control messages and the flags, and keeps the pointers.
#include "../guest.h"

static struct sockaddr_in address;

TEST {
    struct sockaddr_storage sender = {};
    char bytes[] = "......", control[128] = {};
    struct iovec parts[] = {{bytes + 4, 2}, {bytes, 3}};
    struct msghdr message = {&sender, sizeof sender, parts, 2, control, sizeof control};
    int receiver = bound_socket(SOCK_DGRAM, &address);
    OK(setsockopt(receiver, IPPROTO_IP, IP_PKTINFO, &(int){1}, sizeof(int)));
    OK(setsockopt(receiver, SOL_SOCKET, SO_TIMESTAMP, &(int){1}, sizeof(int)));
    LATER(put(connected_socket(SOCK_DGRAM, &address), "0123456789"));
    CHECK(recvmsg(receiver, &message, 0) == 5 && message.msg_flags == MSG_TRUNC);
    CHECK(message.msg_name == &sender && message.msg_iov == parts && message.msg_control == control && parts[1].iov_base == bytes);
    printf("%s %u %zu %d\n", bytes, message.msg_namelen, message.msg_controllen, sender.ss_family);
    OBSERVE(control), OBSERVE(sender);
}
