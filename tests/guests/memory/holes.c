// Calls on a range with a hole fail, after doing part of the work.
#include "../guest.h"

TEST {
    volatile char *memory = pages(3, READ_WRITE);
    memory[0] = memory[2 * PAGE] = 1;
    OK(munmap((char *)memory + PAGE, PAGE));
    FAILS(msync((void *)memory, 3 * PAGE, MS_ASYNC), ENOMEM);
    FAILS(madvise((void *)memory, 3 * PAGE, MADV_DONTNEED), ENOMEM);
    CHECK(memory[0] == 0 && memory[2 * PAGE] == 0);
    FAILS(mprotect((void *)memory, 3 * PAGE, PROT_READ), ENOMEM);
    memory[2 * PAGE] = 2;
    DIES(CHILD(memory[0] = 2), SIGSEGV);
}
