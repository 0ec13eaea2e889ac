// Code is written through one mapping and run through another.
#include "../guest.h"

TEST {
    int memory = OK(memfd_create("code", 0));
    OK(ftruncate(memory, PAGE));
    char *writable = shared_pages(1, memory);
    char *runnable = OK(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, memory, 0));
    for (int value = 0; value < 20; value++) {
        emit_return(writable, value);
        CHECK(call(runnable) == value);
    }
}
