// With SA_NODEFER a handler interrupts itself.
#include "../guest.h"

HANDLER(descend) {
    int depth = ++signals_counted;
    if (depth < 10) raise(number);
    CHECK(signals_counted == 10);
    printf("%d\n", depth);
}

TEST {
    handle(SIGUSR1, descend, SA_NODEFER);
    raise(SIGUSR1);
}
