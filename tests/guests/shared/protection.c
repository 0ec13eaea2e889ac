// A fault in shared memory that the guest protected is the guest's own.
#include "../guest.h"

HANDLER(open_page) { signals_counted++; OK(mprotect(info->si_addr, PAGE, READ_WRITE)); }

TEST {
    volatile char *memory = shared_pages(1, -1);
    handle(SIGSEGV, open_page, 0);
    OK(mprotect((void *)memory, PAGE, PROT_READ));
    CHECK(*memory == 0 && signals_counted == 0);
    ++*memory;
    OK(mprotect((void *)memory, PAGE, PROT_NONE));
    CHECK(*memory == 1 && signals_counted == 2);
}
