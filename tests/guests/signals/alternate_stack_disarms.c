// SS_AUTODISARM turns the alternate stack off for the length of the handler.
#include "../guest.h"

#define SS_AUTODISARM (1 << 31)

static int stack_flags(void) {
    stack_t now;
    OK(sigaltstack(NULL, &now));
    return now.ss_flags;
}

HANDLER(inspect) { CHECK(stack_flags() == SS_DISABLE); }

TEST {
    OK(sigaltstack(&(stack_t){pages(16, READ_WRITE), SS_AUTODISARM, 16 * PAGE}, NULL));
    handle(SIGUSR1, inspect, SA_ONSTACK);
    raise(SIGUSR1);
    CHECK(stack_flags() == SS_AUTODISARM);
}
