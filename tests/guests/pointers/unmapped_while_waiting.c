// A read whose buffer another thread takes away fails.
#include "../guest.h"

static int ends[2];
static char *buffer;

TEST {
    OK(pipe(ends));
    buffer = pages(1, READ_WRITE);
    LATER(OK(mprotect(buffer, PAGE, PROT_NONE)); put(ends[1], "late"));
    FAILS(read(ends[0], buffer, 10), EFAULT);
}
