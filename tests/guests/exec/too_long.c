// An argument past the kernel's limit fails without harm to other threads.
#include "../guest.h"

TEST {
    char *huge = memset(pages(64, READ_WRITE), 'x', 63 * PAGE);
    pthread_t other = LATER(puts("still here"));
    FAILS(execl("/bin/true", "true", huge, NULL), E2BIG);
    join(other);
}
