// The kernel looks no further into a set than the guest's highest descriptor.
#include "../guest.h"

static int ends[2];

TEST {
    fd_set *readable = (fd_set *)before_guard() - 1;
    OK(pipe(ends));
    FD_SET(ends[0], readable);
    LATER(put(ends[1], "x"));
    CHECK(select(getdtablesize(), readable, NULL, NULL, NULL) == 1);
}
