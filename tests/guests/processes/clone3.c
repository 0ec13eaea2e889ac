// `clone3` stores a pidfd and both ids, and can clear the child's handlers.
#include "../guest.h"
#include <linux/sched.h>

TEST {
    int pidfd = -1;
    pid_t for_parent = 0, for_child = 0;
    struct clone_args request = {
        .flags = CLONE_PIDFD | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CLEAR_SIGHAND,
        .pidfd = (uintptr_t)&pidfd, .parent_tid = (uintptr_t)&for_parent, .child_tid = (uintptr_t)&for_child,
        .exit_signal = SIGCHLD};
    handle(SIGUSR1, count_signal, 0);
    pid_t child = OK(syscall(SYS_clone3, &request, sizeof request));
    if (child == 0) CHECK(for_child == getpid()), kill(for_child, SIGUSR1), _exit(0);
    CHECK(for_parent == child && for_child == 0 && poll(&(struct pollfd){pidfd, POLLIN}, 1, -1) == 1);
    DIES(child, SIGUSR1);
}
