// A robust mutex in shared memory is released when its owner exits, or is killed.
#include "../guest.h"

TEST {
    pthread_mutex_t *mutex = (void *)shared_pages(1, -1);
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(mutex, &robust);
    for (int number = 0; number <= SIGTERM; number += SIGTERM) {
        DIES(CHILD(pthread_mutex_lock(mutex); raise(number)), number);
        CHECK(pthread_mutex_trylock(mutex) == EOWNERDEAD && pthread_mutex_consistent(mutex) == 0);
        pthread_mutex_unlock(mutex);
    }
}
