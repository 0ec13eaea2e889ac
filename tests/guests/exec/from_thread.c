// An exec from any thread ends the others, and takes over the process's id.
#include "../guest.h"

int main(int count, char **arguments) {
    if (count > 1) return CHECK(gettid() == getpid() && getpid() == atoi(arguments[1])), 0;
    static char pid[16];
    sprintf(pid, "%d", getpid());
    THREAD(for (;;) {});
    join(LATER(OK(execl("/proc/self/exe", "again", pid, NULL))));
}
