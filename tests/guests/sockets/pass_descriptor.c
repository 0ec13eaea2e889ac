// A descriptor that comes in a message can be read and mapped.
#include "../guest.h"

TEST {
    int ends[2];
    char byte;
    struct { struct cmsghdr header; int descriptor; } control = {};
    struct msghdr message = {NULL, 0, &(struct iovec){&byte, 1}, 1, &control, sizeof control};
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    pid_t child = CHILD({
        control.header = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        control.descriptor = file_with("file", "passed");
        OK(sendmsg(ends[0], &message, 0));
    });
    CHECK(recvmsg(ends[1], &message, MSG_CMSG_CLOEXEC) == 1 && control.header.cmsg_type == SCM_RIGHTS);
    CHECK(gives(control.descriptor, "passed"));
    puts(OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, control.descriptor, 0)));
    EXITS(child, 0);
}
