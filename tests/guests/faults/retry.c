// A handler opens the page, and the store is tried again, many times in one loop.
#include "../guest.h"

static volatile int faults;

HANDLER(open_page) {
    faults++;
    OK(mprotect((void *)((uintptr_t)info->si_addr & -PAGE), PAGE, READ_WRITE));
}

TEST {
    volatile char *memory = pages(20, PROT_NONE);
    handle(SIGSEGV, open_page, 0);
    for (int i = 0; i < 20 * PAGE; i += 64) memory[i]++;
    CHECK(faults == 20 && memory[19 * PAGE] == 1);
}
