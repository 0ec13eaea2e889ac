// Filters make the guest's calls fail, and leave the recorder's own alone.
#include "../guest.h"
#include "filter.h"

TEST {
    filter(SYS_getppid, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW, 0);
    filter(SYS_mmap, SECCOMP_RET_ERRNO | EDOM, SECCOMP_RET_ALLOW, 0);
    FAILS(syscall(SYS_getppid), EPERM);
    FAILS(mmap(NULL, PAGE, PROT_READ, ANONYMOUS, -1, 0), EDOM);
    CHECK(prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER);
    EXITS(CHILD(FAILS(syscall(SYS_getppid), EPERM)), 0);
}
