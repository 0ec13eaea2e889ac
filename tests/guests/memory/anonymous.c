// New pages are zero, also where others were before.
#include "../guest.h"

TEST {
    char *memory = pages(3, READ_WRITE);
    memset(memory, 1, 3 * PAGE);
    CHECK(mmap(memory + PAGE, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == memory + PAGE);
    CHECK(memory[PAGE - 1] == 1 && memory[PAGE] == 0 && memory[2 * PAGE] == 1);
    OK(munmap(memory + PAGE, 1));
    DIES(CHILD(*(volatile char *)(memory + 2 * PAGE - 1)), SIGSEGV);
}
