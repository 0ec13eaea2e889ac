// A timed wait ends no earlier than its deadline, on either clock.
#include "../guest.h"

TEST {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_MONOTONIC; clock++) {
        struct timespec deadline, now;
        clock_gettime(clock, &deadline);
        int64_t end = deadline.tv_sec * 1000000000L + deadline.tv_nsec + 3000000;
        deadline = (struct timespec){end / 1000000000, end % 1000000000};
        while (pthread_cond_clockwait(&never, &mutex, clock, &deadline) != ETIMEDOUT) {}
        clock_gettime(clock, &now);
        CHECK(now.tv_sec * 1000000000L + now.tv_nsec >= end);
    }
}
