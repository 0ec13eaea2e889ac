// `vmsplice` moves memory into a pipe, and out of one.
#include "../guest.h"
#include <sys/uio.h>

static int ends[2];

TEST {
    char bytes[] = "........";
    OK(pipe(ends));
    LATER(CHECK(vmsplice(ends[1], (struct iovec[]){{"ab", 2}, {"cde", 3}}, 2, 0) == 5));
    CHECK(vmsplice(ends[0], (struct iovec[]){{bytes + 5, 3}, {bytes, 4}}, 2, 0) == 5);
    puts(bytes);
}
