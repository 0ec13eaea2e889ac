// A signal whose frame cannot be written turns into a fatal SIGSEGV.
// status: 139
#include "../guest.h"

TEST {
    OK(sigaltstack(&(stack_t){pages(16, PROT_NONE), 0, 16 * PAGE}, NULL));
    handle(SIGUSR1, count_signal, SA_ONSTACK);
    raise(SIGUSR1);
}
