// Handlers that jump out, time after time, leave nothing behind.
#include "../guest.h"
#include <setjmp.h>

static sigjmp_buf recovery;
HANDLER(leave) { siglongjmp(recovery, 1); }

TEST {
    static int ends[2], jumps;
    OK(pipe(ends));
    handle(SIGALRM, leave, 0);
    if (!sigsetjmp(recovery, 1)) alarm_every_us(1000);
    if (++jumps < 10) for (;;) {}
    if (jumps < 20) gives(ends[0], "");
    mask(SIG_BLOCK, SIGALRM);
}
