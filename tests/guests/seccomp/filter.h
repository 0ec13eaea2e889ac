// A filter that treats one system call specially.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

static inline void filter(int number, uint32_t on_match, uint32_t otherwise, int flags) {
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, on_match),
        BPF_STMT(BPF_RET | BPF_K, otherwise),
    };
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){COUNT(program), program}));
}
