// A call whose operand is unreadable faults at the call, with nothing pushed.
#include "../guest.h"

extern char faulting[];

HANDLER(inspect) {
    CHECK(REGISTER(RIP) == (greg_t)faulting && REGISTER(RSP) == REGISTER(RDX) && REGISTER(RCX) == 3);
    _exit(0);
}

TEST {
    handle(SIGSEGV, inspect, 0);
    __asm__ volatile("mov %%rsp, %%rdx; faulting: call *(%0)" : : "a"(before_guard()), "c"(3) : "rdx");
    CHECK(false);
}
