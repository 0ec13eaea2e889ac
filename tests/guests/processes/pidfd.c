// A pidfd signals a child and waits for it.
#include "../guest.h"

TEST {
    siginfo_t info;
    int pidfd = OK(syscall(SYS_pidfd_open, CHILD(pause()), 0));
    OK(syscall(SYS_pidfd_send_signal, pidfd, SIGTERM, NULL, 0));
    OK(waitid(P_PIDFD, pidfd, &info, WEXITED));
    CHECK(info.si_code == CLD_KILLED && info.si_status == SIGTERM);
}
