// A huge mapping costs only the pages that are touched.
#include "../guest.h"

TEST {
    size_t size = 8L << 30;
    volatile char *memory = OK(mmap(NULL, size, READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1, 0));
    for (size_t i = 0; i < size; i += size / 8) memory[i] = 1;
    CHECK(memory[size / 2] == 1 && memory[size - 1] == 0);
    OK(munmap((void *)memory, size));
    OK(mmap(NULL, 1L << 40, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0));
}
