// Real-time signals queue with their values, and lower numbers come first.
#include "../guest.h"

HANDLER(show) { printf("%d %d %d\n", number - SIGRTMIN, info->si_value.sival_int, info->si_code); }

TEST {
    struct sigaction action = {.sa_sigaction = show, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    OK(sigprocmask(SIG_BLOCK, &action.sa_mask, NULL));
    for (int i = 0; i < 3; i++) OK(sigaction(SIGRTMIN + i, &action, NULL));
    for (int i = 0; i < 30; i++) OK(sigqueue(getpid(), SIGRTMIN + 2 - i % 3, (union sigval){i}));
    OK(sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL));
    puts("all delivered");
}
