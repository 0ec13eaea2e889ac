// A waiter learns that the owner of a robust mutex died.
#include "../guest.h"

static pthread_mutex_t mutex;
static volatile bool held;

TEST {
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &robust);
    THREAD(pthread_mutex_lock(&mutex); held = true; sleep_ms(5));
    while (!held) sleep_ms(1);
    CHECK(pthread_mutex_lock(&mutex) == EOWNERDEAD && pthread_mutex_consistent(&mutex) == 0);
}
