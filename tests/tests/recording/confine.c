// confine ROOT PROGRAM...: runs a program as a locked-down container would. It has no privileges,
// ROOT is its root folder, and what other recorders depend on is denied.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534
#define DENY(name) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

int main(int count, char **arguments) {
    int is_root = getuid() == 0;
    if (strcmp(arguments[1], "/") != 0) {
        if (!is_root && unshare(CLONE_NEWUSER)) err(2, "unshare");
        if (chroot(arguments[1]) || chdir("/")) err(2, "chroot");
    }
    if (is_root && (setgroups(0, 0) || setgid(NOBODY) || setuid(NOBODY))) err(2, "setuid");
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        DENY(ptrace), DENY(perf_event_open), DENY(personality), DENY(userfaultfd),
        DENY(process_vm_readv), DENY(process_vm_writev), DENY(unshare),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        err(2, "seccomp");
    execv(arguments[2], arguments + 2);
    err(2, "%s", arguments[2]);
}
