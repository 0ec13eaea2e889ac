// Mapping over the runtime's own addresses fails cleanly, and a hint there is moved.
// build: -no-pie
#include "../guest.h"

TEST {
    char *reserved[] = {(char *)0x560000000000, (char *)0x7e000000};
    for (int i = 0; i < COUNT(reserved); i++) {
        volatile char *hinted = OK(mmap(reserved[i], PAGE, READ_WRITE, ANONYMOUS, -1, 0));
        volatile char *fixed = mmap(reserved[i], PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0);
        *hinted = 1;
        if (fixed != MAP_FAILED) *fixed = 1;
        CHECK(fixed == reserved[i] || (is_recorded() && errno == ENOMEM));
        OK(munmap(reserved[i], 1 << 20));
        FAILS(mprotect(reserved[i], PAGE, PROT_NONE), ENOMEM);
        FAILS(madvise(reserved[i], PAGE, MADV_DONTNEED), ENOMEM);
    }
}
