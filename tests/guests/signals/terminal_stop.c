// SIGTSTP stops a process by default, and SIGCONT runs its handler.
#include "../guest.h"

TEST {
    int status;
    pid_t child = CHILD(setpgid(0, 0); handle(SIGCONT, count_signal, 0); raise(SIGTSTP); CHECK(signals_counted == 1));
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status) && WSTOPSIG(status) == SIGTSTP);
    kill(child, SIGCONT);
    EXITS(child, 0);
}
