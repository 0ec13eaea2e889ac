// The kernel cannot write read-only memory, and neither does the recorder on its behalf.
#include "../guest.h"

TEST {
    char *constant = pages(1, PROT_READ);
    int ends[2];
    OK(pipe(ends));
    put(ends[1], "kept");
    FAILS(read(ends[0], constant, 4), EFAULT);
    FAILS(syscall(SYS_clock_gettime, CLOCK_REALTIME, constant), EFAULT);
    CHECK(*constant == 0 && gives(ends[0], "kept"));
    static const struct timespec timeout = {0, 1000000};
    CHECK(syscall(SYS_ppoll, NULL, 0, &timeout, NULL, 8) == 0);
}
