// Interfaces through which the kernel writes memory at any time are refused.
// refused: io_uring
// refused: native AIO
// refused: userfaultfd
#include "../guest.h"
#include "refused.h"

TEST {
    REFUSED(syscall(SYS_io_uring_setup, 0, NULL), ENOSYS);
    REFUSED(syscall(SYS_io_setup, 0, NULL), ENOSYS);
    REFUSED(syscall(SYS_userfaultfd, -1), ENOSYS);
}
