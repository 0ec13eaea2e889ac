// Exec resets handlers, and keeps ignored signals, the mask and what is pending.
#include "../guest.h"

int main(int count, char **arguments) {
    sigset_t pending;
    if (count == 1) {
        handle(SIGUSR1, count_signal, 0);
        signal(SIGUSR2, SIG_IGN), signal(SIGBUS, SIG_IGN);
        mask(SIG_BLOCK, SIGTERM), mask(SIG_BLOCK, SIGSEGV);
        raise(SIGTERM);
        OK(execl("/proc/self/exe", "again", "again", NULL));
    }
    OK(sigpending(&pending));
    CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL && signal(SIGUSR2, SIG_DFL) == SIG_IGN && signal(SIGBUS, SIG_DFL) == SIG_IGN);
    CHECK(is_blocked(SIGTERM) && is_blocked(SIGSEGV) && !is_blocked(SIGINT) && sigismember(&pending, SIGTERM));
}
