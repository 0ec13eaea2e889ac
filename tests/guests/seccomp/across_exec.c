// A filter still binds after exec.
#include "../guest.h"
#include "filter.h"

int main(int count, char **arguments) {
    if (count > 1) return FAILS(syscall(SYS_getppid), EPERM), 0;
    filter(SYS_getppid, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW, 0);
    OK(execl("/proc/self/exe", "again", "again", NULL));
}
