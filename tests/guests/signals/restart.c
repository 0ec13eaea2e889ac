// With SA_RESTART a read resumes after each handler.
#include "../guest.h"

static int ends[2];
HANDLER(feed) { if (++signals_counted == 3) put(ends[1], "fed"); }

TEST {
    OK(pipe(ends));
    handle(SIGALRM, feed, SA_RESTART);
    alarm_every_us(2000);
    CHECK(gives(ends[0], "fed"));
}
