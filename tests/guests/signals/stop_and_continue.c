// A parent sees its child stop and continue, and the child's read goes on.
#include "../guest.h"

TEST {
    int ends[2], status;
    OK(pipe(ends));
    pid_t child = CHILD(CHECK(gives(ends[0], "go")));
    sleep_ms(5);
    kill(child, SIGSTOP);
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
    kill(child, SIGCONT);
    CHECK(waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    put(ends[1], "go");
    EXITS(child, 0);
}
