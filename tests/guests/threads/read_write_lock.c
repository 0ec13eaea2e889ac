// Readers share a lock, and a writer waits for them.
#include "../guest.h"

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static volatile bool written;

TEST {
    pthread_rwlock_rdlock(&lock);
    join(THREAD(CHECK(pthread_rwlock_tryrdlock(&lock) == 0); pthread_rwlock_unlock(&lock)));
    pthread_t writer = THREAD(pthread_rwlock_wrlock(&lock); written = true; pthread_rwlock_unlock(&lock));
    sleep_ms(5);
    CHECK(!written);
    pthread_rwlock_unlock(&lock);
    join(writer);
    CHECK(written);
}
