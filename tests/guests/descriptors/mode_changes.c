// A descriptor blocks again after another name for it, or another process, has changed its mode.
#include "../guest.h"

static int ends[2];

TEST {
    char byte;
    OK(pipe2(ends, O_NONBLOCK));
    FAILS(read(ends[0], &byte, 1), EAGAIN);
    OK(ioctl(dup(ends[0]), FIONBIO, &(int){0}));
    LATER(put(ends[1], "first"));
    CHECK(gives(ends[0], "first"));
    OK(fcntl(ends[0], F_SETFL, O_NONBLOCK));
    FAILS(read(ends[0], &byte, 1), EAGAIN);
    EXITS(CHILD(OK(fcntl(ends[0], F_SETFL, 0))), 0);
    LATER(put(ends[1], "second"));
    CHECK(gives(ends[0], "second"));
}
