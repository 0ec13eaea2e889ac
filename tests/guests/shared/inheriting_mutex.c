// The kernel writes the word of a priority-inheriting mutex that processes share.
#include "../guest.h"

static void add(pthread_mutex_t *mutex, int *total) {
    for (int i = 0; i < 5; i++) {
        CHECK(pthread_mutex_lock(mutex) == 0);
        int seen = *total;
        sleep_ms(1);
        *total = seen + 1;
        CHECK(pthread_mutex_unlock(mutex) == 0);
    }
}

TEST {
    pthread_mutex_t *mutex = (void *)shared_pages(1, -1);
    int *total = (int *)(mutex + 1);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(mutex, &kind);
    pid_t child = CHILD(add(mutex, total));
    add(mutex, total);
    EXITS(child, 0);
    CHECK(*total == 10);
}
