// A handler runs in a thread that waits for a mutex, which then waits again.
#include "../guest.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

TEST {
    handle(SIGUSR1, count_signal, 0);
    pthread_mutex_lock(&mutex);
    pthread_t waiter = THREAD(pthread_mutex_lock(&mutex); CHECK(signals_counted == 3));
    for (int sent = 1; sent <= 3; sent++) {
        pthread_kill(waiter, SIGUSR1);
        while (signals_counted < sent) sleep_ms(1);
    }
    pthread_mutex_unlock(&mutex);
    join(waiter);
}
