// Reads of a pipe wait for another thread, and touch only what they return.
#include "../guest.h"
#include <sys/uio.h>

static int ends[2];

TEST {
    static char bytes[] = "..........";
    OK(pipe(ends));
    LATER(bytes[8] = '!'; put(ends[1], "abc"));
    CHECK(read(ends[0], bytes, 10) == 3), puts(bytes);
    LATER(put(ends[1], "defg"));
    CHECK(readv(ends[0], (struct iovec[]){{bytes + 4, 3}, {bytes, 3}}, 2) == 4), puts(bytes);
}
