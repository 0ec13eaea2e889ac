// Strict mode allows reading, writing and exiting, and nothing else.
#include "../guest.h"
#include "filter.h"

int main(void) {
    EXITS(CHILD(OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)); put(1, "strict\n"); syscall(SYS_exit, 3)), 3);
    DIES(CHILD(OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)); getppid()), SIGKILL);
}
