// Discarded pages go back to zeros, or to the file.
#include "../guest.h"

TEST {
    volatile char *anonymous = pages(2, READ_WRITE);
    volatile char *mapped = OK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, file_with("file", "a"), 0));
    anonymous[0] = anonymous[PAGE] = *mapped = 1;
    OK(madvise((void *)anonymous, 1, MADV_DONTNEED));
    OK(madvise((void *)mapped, PAGE, MADV_DONTNEED));
    CHECK(anonymous[0] == 0 && anonymous[PAGE] == 1 && *mapped == 'a');
    OK(madvise((char *)anonymous + PAGE, PAGE, MADV_FREE));
    observe(anonymous, 2 * PAGE);
    FAILS(madvise((void *)mapped, PAGE, MADV_FREE), EINVAL);
}
