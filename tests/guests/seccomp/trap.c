// A trapped call raises SIGSYS, whose handler supplies the result.
#include "../guest.h"
#include "filter.h"

HANDLER(emulate) {
    CHECK(info->si_syscall == SYS_getppid && info->si_errno == 5 && info->si_call_addr == (void *)REGISTER(RIP));
    REGISTER(RAX) = 42;
}

TEST {
    handle(SIGSYS, emulate, 0);
    filter(SYS_getppid, SECCOMP_RET_TRAP | 5, SECCOMP_RET_ALLOW, 0);
    CHECK(getppid() == 42);
}
