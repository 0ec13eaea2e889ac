// A mapping of /dev/zero is anonymous memory.
#include "../guest.h"

TEST {
    int zero = OK(open("/dev/zero", O_RDWR));
    volatile char *own = OK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, zero, 0)), *shared = shared_pages(1, zero);
    EXITS(CHILD(*own = *shared = 1), 0);
    CHECK(*own == 0 && *shared == 1);
}
