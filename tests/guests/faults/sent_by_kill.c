// A SIGSEGV that is sent is an ordinary signal: it can wait, and it is no fault.
#include "../guest.h"

HANDLER(inspect) { CHECK(info->si_code == SI_TKILL); signals_counted++; }

TEST {
    handle(SIGSEGV, inspect, 0);
    mask(SIG_BLOCK, SIGSEGV);
    raise(SIGSEGV);
    CHECK(signals_counted == 0);
    mask(SIG_UNBLOCK, SIGSEGV);
    CHECK(signals_counted == 1);
}
