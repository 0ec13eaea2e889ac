// A fault is fatal when its signal is blocked or ignored.
#include "../guest.h"

TEST {
    DIES(CHILD(handle(SIGSEGV, count_signal, 0); mask(SIG_BLOCK, SIGSEGV); *(volatile char *)before_guard() = 1), SIGSEGV);
    DIES(CHILD(signal(SIGILL, SIG_IGN); __builtin_trap()), SIGILL);
}
