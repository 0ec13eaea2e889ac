// The upper half of an `int` argument means nothing.
#include "../guest.h"

TEST {
    long noise = 0x1234L << 32;
    char bytes[8] = {};
    CHECK(syscall(SYS_read, noise | file_with("file", "text"), bytes, 4) == 4);
    CHECK(syscall(SYS_write, noise | 1, bytes, 4) == 4);
    OK(syscall(SYS_rt_sigprocmask, noise | SIG_BLOCK, bytes, NULL, 8));
}
