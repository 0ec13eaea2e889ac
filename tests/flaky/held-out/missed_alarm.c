// Kind: signal race
// The timer's signal can arrive between the look at the flag and `pause`, which then never ends.
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

static volatile sig_atomic_t expired;

static void expire(int signal) {
    (void)signal;
    expired = 1; // FAULT
}

int main(void) {
    signal(SIGALRM, expire);
#ifdef CORRECTED
    sigset_t alarms, before;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarms, &before);
#endif
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 10000}, NULL);
    while (!expired) { // FAULT
        fputs("waiting for the lease to expire\n", stderr);
#ifdef CORRECTED
        sigsuspend(&before);
#else
        pause(); // FAULT
#endif
    }
}
