// A call to memory that cannot be run faults at the target, with the return address pushed.
#include "../guest.h"

static char *target;
static volatile int faults;

HANDLER(pretend_to_return) {
    CHECK(REGISTER(RIP) == (greg_t)target && info->si_addr == target);
    printf("code %d, fetch %d\n", info->si_code, !!(REGISTER(ERR) & 16));
    REGISTER(RIP) = *(greg_t *)REGISTER(RSP);
    REGISTER(RSP) += 8;
    faults++;
}

TEST {
    char *data = pages(1, READ_WRITE), *targets[] = {NULL, before_guard(), data};
    emit_return(data, 1);
    handle(SIGSEGV, pretend_to_return, 0);
    for (int i = 0; i < COUNT(targets); i++) call(*(char *volatile *)&target = targets[i]);
    CHECK(faults == 3);
}
