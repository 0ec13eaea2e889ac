// A request that encodes its size writes that much.
#include "../guest.h"

TEST {
    uint64_t information[8] = {};
    int pidfd = OK(syscall(SYS_pidfd_open, getpid(), 0));
    if (SHOW(ioctl(pidfd, _IOWR(0xff, 11, information), information)) == 0) CHECK((pid_t)information[2] == getpid());
    OBSERVE(information);
}
