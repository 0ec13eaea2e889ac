// To a system call, the runtime's own addresses are unmapped.
// build: -no-pie
#include "../guest.h"

TEST {
    int zeros = OK(open("/dev/zero", O_RDONLY));
    FAILS(read(zeros, (void *)0x560000000000, 1 << 16), EFAULT);
    FAILS(read(zeros, (void *)0x7e000000, 1 << 16), EFAULT);
}
