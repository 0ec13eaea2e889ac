// MREMAP_DONTUNMAP moves the contents and leaves zeros.
#include "../guest.h"

TEST {
    volatile char *memory = pages(1, READ_WRITE);
    *memory = 7;
    char *moved = (char *)OK(syscall(SYS_mremap, memory, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, 0));
    CHECK(*moved == 7 && *memory == 0);
}
