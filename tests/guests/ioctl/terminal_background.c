// A background process that reads its terminal is stopped.
#include "../guest.h"

TEST {
    int ends[2], status;
    terminal_pair(ends);
    pid_t leader = CHILD({
        OK(setsid());
        OK(ioctl(ends[1], TIOCSCTTY, 0));
        pid_t job = CHILD(signal(SIGTTIN, SIG_DFL); OK(setpgid(0, 0)); CHECK(gives(ends[1], "line\n")));
        CHECK(waitpid(job, &status, WUNTRACED) == job && WSTOPSIG(status) == SIGTTIN);
        OK(tcsetpgrp(ends[1], job));
        put(ends[0], "line\n");
        kill(job, SIGCONT);
        EXITS(job, 0);
    });
    EXITS(leader, 0);
}
