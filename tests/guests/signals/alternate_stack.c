// A handler runs on the alternate stack, which says so and cannot be changed meanwhile.
#include "../guest.h"

static stack_t stack;

HANDLER(inspect) {
    stack_t now;
    OK(sigaltstack(NULL, &now));
    CHECK((size_t)((char *)&now - (char *)stack.ss_sp) < stack.ss_size && now.ss_flags == SS_ONSTACK);
    CHECK(((ucontext_t *)context)->uc_stack.ss_sp == stack.ss_sp);
    FAILS(sigaltstack(&stack, NULL), EPERM);
    signals_counted++;
}

TEST {
    stack = (stack_t){pages(16, READ_WRITE), 0, 16 * PAGE};
    FAILS(sigaltstack(&(stack_t){stack.ss_sp, 0, 100}, NULL), ENOMEM);
    OK(sigaltstack(&stack, NULL));
    handle(SIGUSR1, inspect, SA_ONSTACK);
    raise(SIGUSR1);
    CHECK(signals_counted == 1);
}
