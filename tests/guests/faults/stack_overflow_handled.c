// A handler on an alternate stack catches an overflow, twice.
// build: -O0 -w
#include "../guest.h"
#include <setjmp.h>

static sigjmp_buf recovery;
HANDLER(recover) { siglongjmp(recovery, 1); }

static int descend(int depth) {
    volatile char frame[500];
    return descend(depth + 1) + frame[0];
}

TEST {
    OK(sigaltstack(&(stack_t){pages(16, READ_WRITE), 0, 16 * PAGE}, NULL));
    handle(SIGSEGV, recover, SA_ONSTACK);
    for (volatile int i = 0; i < 2; i++)
        if (!sigsetjmp(recovery, 1)) descend(0);
    puts("recovered");
}
