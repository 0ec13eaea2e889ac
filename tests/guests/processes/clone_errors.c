// Impossible requests for a thread or process are rejected.
#include "../guest.h"
#include <linux/sched.h>

TEST {
    FAILS(syscall(SYS_clone, CLONE_THREAD, 0, 0, 0, 0), EINVAL);
    FAILS(syscall(SYS_clone, CLONE_SIGHAND, 0, 0, 0, 0), EINVAL);
    FAILS(syscall(SYS_clone3, &(struct clone_args){}, 8), EINVAL);
    FAILS(syscall(SYS_clone3, before_guard(), sizeof(struct clone_args)), EFAULT);
    FAILS(wait(NULL), ECHILD);
}
