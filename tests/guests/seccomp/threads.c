// A filter binds one thread, unless it is synchronised.
#include "../guest.h"
#include "filter.h"

int main(void) {
    join(THREAD(filter(SYS_getppid, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW, 0)));
    OK(syscall(SYS_getppid));
    join(THREAD(filter(SYS_getppid, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW, SECCOMP_FILTER_FLAG_TSYNC)));
    FAILS(syscall(SYS_getppid), EPERM);
}
