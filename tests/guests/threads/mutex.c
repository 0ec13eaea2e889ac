// A contended mutex excludes.
#include "../guest.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int total;

static void add(void) {
    for (int i = 0; i < 30; i++) {
        pthread_mutex_lock(&mutex);
        int seen = total;
        sched_yield();
        total = seen + 1;
        pthread_mutex_unlock(&mutex);
    }
}

int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) threads[i] = THREAD(add());
    for (int i = 0; i < 4; i++) join(threads[i]);
    CHECK(total == 120);
}
