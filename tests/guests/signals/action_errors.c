// An action reads back as it was set, and bad requests are rejected.
#include "../guest.h"

TEST {
    struct sigaction action;
    sigset_t all, old;
    handle(SIGSEGV, count_signal, SA_RESTART | SA_ONSTACK);
    OK(sigaction(SIGSEGV, NULL, &action));
    CHECK(action.sa_sigaction == count_signal);
    printf("%x\n", action.sa_flags);
    FAILS(sigaction(SIGKILL, &action, NULL), EINVAL);
    FAILS(syscall(SYS_rt_sigaction, 65, NULL, &action, 8), EINVAL);
    FAILS(syscall(SYS_rt_sigaction, SIGUSR1, NULL, &action, 4), EINVAL);
    FAILS(syscall(SYS_rt_sigaction, SIGUSR1, before_guard(), NULL, 8), EFAULT);
    sigfillset(&all);
    FAILS(syscall(SYS_rt_sigprocmask, 7, &all, NULL, 8), EINVAL);
    FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, before_guard(), 8), EFAULT);
    OK(sigprocmask(SIG_SETMASK, &all, &old));
    CHECK(is_blocked(SIGSEGV) && !is_blocked(SIGKILL) && !is_blocked(SIGSTOP));
}
