// A descriptor in asynchronous mode signals when it has input.
#include "../guest.h"

static volatile int ready = -1;
HANDLER(note) { ready = info->si_fd; }

TEST {
    int ends[2];
    struct f_owner_ex owner;
    OK(pipe(ends));
    handle(SIGRTMIN, note, 0);
    OK(fcntl(ends[0], F_SETOWN, getpid()));
    OK(fcntl(ends[0], F_SETSIG, SIGRTMIN));
    OK(ioctl(ends[0], FIOASYNC, &(int){1}));
    OK(fcntl(ends[0], F_GETOWN_EX, &owner));
    CHECK(owner.pid == getpid());
    put(ends[1], "x");
    while (ready != ends[0]) {}
}
