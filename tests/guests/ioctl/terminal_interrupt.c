// Control-C on a controlling terminal interrupts its foreground group.
#include "../guest.h"
#include <termios.h>

TEST {
    int ends[2];
    terminal_pair(ends);
    pid_t child = CHILD({
        signal(SIGINT, SIG_DFL);
        OK(setsid());
        OK(ioctl(ends[1], TIOCSCTTY, 0));
        CHECK(tcgetpgrp(ends[1]) == getpid() && tcgetsid(ends[1]) == getpid());
        put(ends[1], "up");
        for (;;) {}
    });
    CHECK(gives(ends[0], "up"));
    put(ends[0], "\3");
    DIES(child, SIGINT);
}
