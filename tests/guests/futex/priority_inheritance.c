// A priority-inheriting mutex is handed from its owner to a waiter.
#include "../guest.h"

static pthread_mutex_t mutex;
static int total;

static void add(void) {
    for (int i = 0; i < 5; i++) {
        CHECK(pthread_mutex_lock(&mutex) == 0);
        int seen = total;
        sleep_ms(1);
        total = seen + 1;
        CHECK(pthread_mutex_unlock(&mutex) == 0);
    }
}

TEST {
    pthread_mutexattr_t inheriting;
    pthread_mutexattr_init(&inheriting);
    pthread_mutexattr_setprotocol(&inheriting, PTHREAD_PRIO_INHERIT);
    CHECK(pthread_mutex_init(&mutex, &inheriting) == 0);
    pthread_t second = THREAD(add()), third = THREAD(add());
    add();
    join(second), join(third);
    CHECK(total == 15);
}
