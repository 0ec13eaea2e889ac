// Bad pointers give EFAULT, whether or not the call could block.
#include "../guest.h"
#include <sys/uio.h>

TEST {
    char *bad = before_guard();
    int ends[2];
    OK(pipe(ends));
    put(ends[1], "kept");
    FAILS(read(ends[0], bad, 4), EFAULT);
    FAILS(syscall(SYS_read, ends[0], NULL, 4), EFAULT);
    FAILS(readv(ends[0], (struct iovec *)bad, 1), EFAULT);
    FAILS(readv(ends[0], &(struct iovec){bad, 4}, 1), EFAULT);
    CHECK(gives(ends[0], "kept"));
    FAILS(write(ends[1], bad, 4), EFAULT);
    FAILS(open(bad, O_RDONLY), EFAULT);
    FAILS(syscall(SYS_fstat, ends[0], bad), EFAULT);
    FAILS(poll((struct pollfd *)bad, 1, 10), EFAULT);
    FAILS(nanosleep((struct timespec *)bad, NULL), EFAULT);
    FAILS(pipe((int *)bad), EFAULT);
}
