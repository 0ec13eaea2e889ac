// Kind: signal race
// A handler counts children down while the main program counts them up.
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t running, reaped;

static void reap(int signal) {
    (void)signal;
    while (waitpid(-1, NULL, WNOHANG) > 0) {
        running--; // FAULT
        reaped++;
    }
}

int main(void) {
    sigset_t children, before;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, reap);
#ifdef CORRECTED
    sigprocmask(SIG_BLOCK, &children, NULL);
#endif
    for (int job = 0; job < 3; job++) {
        if (fork() == 0)
            _exit(0);
        running++; // FAULT
    }
    sigprocmask(SIG_BLOCK, &children, &before);
    sigdelset(&before, SIGCHLD);
    while (reaped < 3)
        sigsuspend(&before);
    if (running != 0) {
        fprintf(stderr, "%d jobs are still listed as running\n", running);
        return 1;
    }
}
