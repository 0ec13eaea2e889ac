// A fault shows the guest's own instruction, address and registers.
#include "../guest.h"

extern char faulting[], resumed[];
static char *guard;

HANDLER(inspect) {
    CHECK(info->si_code == SEGV_ACCERR && info->si_addr == guard && REGISTER(RIP) == (greg_t)faulting);
    CHECK(REGISTER(R11) == 11 && REGISTER(RCX) == 12 && REGISTER(EFL) & 1);
    CHECK(REGISTER(TRAPNO) == 14 && REGISTER(ERR) & 2 && REGISTER(CR2) == (greg_t)guard);
    REGISTER(RIP) = (greg_t)resumed;
}

TEST {
    guard = before_guard();
    handle(SIGSEGV, inspect, 0);
    __asm__ volatile("mov $11, %%r11d; mov $12, %%ecx; stc; faulting: mov %%r11, (%0); ud2; resumed:"
                     : : "r"(guard) : "r11", "rcx", "cc", "memory");
}
