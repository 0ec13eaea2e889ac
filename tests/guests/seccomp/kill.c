// A filter that allows only `write` kills the process at its next other call.
// status: 159
#include "../guest.h"
#include "filter.h"

TEST {
    filter(SYS_write, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS, 0);
    put(1, "allowed\n");
    getppid();
}
