// An instruction whose end is in an inaccessible page faults after the ones before it have run.
#include "../guest.h"

static char *guard;

HANDLER(inspect) {
    CHECK(REGISTER(RIP) == (greg_t)guard - 2 && info->si_addr == guard && REGISTER(RAX) == 5);
    _exit(0);
}

TEST {
    guard = before_guard();
    memcpy(guard - 7, "\xb8\x05\0\0\0\xb8\x06", 7);
    OK(mprotect(guard - PAGE, PAGE, PROT_READ | PROT_EXEC));
    handle(SIGSEGV, inspect, 0);
    call(guard - 7);
    CHECK(false);
}
