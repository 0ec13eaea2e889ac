// A wait that cannot begin, or times out, says why.
#include "../guest.h"
#include <linux/futex.h>

TEST {
    int words[2] = {};
    FAILS(syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 1, NULL), EAGAIN);
    FAILS(syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, 1000000}), ETIMEDOUT);
    FAILS(syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, 2000000000}), EINVAL);
    FAILS(syscall(SYS_futex, (char *)words + 1, FUTEX_WAIT_PRIVATE, 0, NULL), EINVAL);
    FAILS(syscall(SYS_futex, before_guard(), FUTEX_WAIT_PRIVATE, 0, NULL), EFAULT);
    FAILS(syscall(SYS_futex, words, FUTEX_WAIT_BITSET_PRIVATE, 0, NULL, NULL, 0), EINVAL);
    FAILS(syscall(SYS_futex, words, 99, 0, NULL), ENOSYS);
}
