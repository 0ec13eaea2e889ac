// Writing to another process, or tracing one, is refused.
// refused: process_vm_writev
// refused: ptrace
#include "../guest.h"
#include "refused.h"
#include <sys/ptrace.h>

TEST {
    pid_t child = CHILD(pause());
    REFUSED(syscall(SYS_process_vm_writev, child, NULL, 0, NULL, 0, -1), ENOSYS);
    CHECK(ptrace(PTRACE_SEIZE, child, 0, 0) == -1 || !is_recorded());
    kill(child, SIGKILL);
    DIES(child, SIGKILL);
}
