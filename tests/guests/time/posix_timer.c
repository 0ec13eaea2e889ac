// A POSIX timer delivers its value, and reports its settings.
#include "../guest.h"

static volatile int value;
HANDLER(expired) { CHECK(info->si_code == SI_TIMER); value = info->si_value.sival_int; }

TEST {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 7};
    struct itimerspec setting = {{9, 0}, {0, 1000000}}, current, old;
    handle(SIGUSR1, expired, 0);
    OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    OK(timer_settime(timer, 0, &setting, NULL));
    while (value != 7) {}
    OK(timer_gettime(timer, &current));
    OK(timer_settime(timer, 0, &(struct itimerspec){}, &old));
    CHECK(current.it_interval.tv_sec == 9 && old.it_interval.tv_sec == 9 && timer_getoverrun(timer) == 0);
    OK(timer_delete(timer));
}
