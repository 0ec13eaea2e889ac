// A timer can notify by starting a thread.
#include "../guest.h"
#include <semaphore.h>

static sem_t expired;
static void notify(union sigval value) { sem_post(value.sival_ptr); }

TEST {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify, .sigev_value.sival_ptr = &expired};
    sem_init(&expired, 0, 0);
    OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    OK(timer_settime(timer, 0, &(struct itimerspec){{}, {0, 1000000}}, NULL));
    OK(sem_wait(&expired));
}
