// Each way of waiting writes its status and usage, and blocks until another thread acts.
#include "../guest.h"
#include <sys/resource.h>

static int gate[2];

TEST {
    siginfo_t info = {.si_pid = 1};
    struct rusage usage[2] = {};
    int status;
    OK(pipe(gate));
    pid_t child = CHILD(gives(gate[0], "go"); _exit(8));
    OK(waitid(P_PID, child, &info, WEXITED | WNOHANG));
    CHECK(info.si_pid == 0 && waitpid(child, &status, WNOHANG) == 0);
    LATER(put(gate[1], "go"));
    OK(syscall(SYS_waitid, P_ALL, 0, &info, WEXITED | WNOWAIT, &usage[0]));
    CHECK(info.si_pid == child && info.si_status == 8);
    CHECK(wait4(-1, &status, 0, &usage[1]) == child && WEXITSTATUS(status) == 8);
    FAILS(waitid(P_ALL, 0, &info, WEXITED), ECHILD);
    OBSERVE(usage), OBSERVE(info);
}
