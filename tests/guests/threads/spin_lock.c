// A spin lock with `pause` excludes, even if its holder is preempted.
#include "../guest.h"

static pthread_spinlock_t lock;
static volatile long total;

static void add(void) {
    for (int i = 0; i < 20000; i++) {
        pthread_spin_lock(&lock);
        total++;
        pthread_spin_unlock(&lock);
    }
}

int main(void) {
    pthread_spin_init(&lock, 0);
    pthread_t other = THREAD(add());
    add();
    join(other);
    CHECK(total == 40000);
}
