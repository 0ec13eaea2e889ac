// Two mappings of the same memory show each other's stores at once.
#include "../guest.h"

TEST {
    int memory = OK(memfd_create("ring", 0));
    OK(ftruncate(memory, PAGE));
    volatile char *first = shared_pages(1, memory), *second = shared_pages(1, memory);
    volatile char *third = OK(mremap((void *)first, 0, PAGE, MREMAP_MAYMOVE));
    for (int i = 0; i < 100; i++) {
        first[i] = i;
        CHECK(second[i]++ == i && third[i] == i + 1);
    }
}
