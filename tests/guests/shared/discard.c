// Shared pages survive MADV_DONTNEED, but not MADV_REMOVE.
#include "../guest.h"

TEST {
    volatile char *memory = shared_pages(1, -1);
    *memory = 1;
    OK(madvise((void *)memory, PAGE, MADV_DONTNEED));
    CHECK(*memory == 1);
    OK(madvise((void *)memory, PAGE, MADV_REMOVE));
    CHECK(*memory == 0);
}
