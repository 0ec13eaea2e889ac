// No thread passes a barrier before all have reached it.
#include "../guest.h"

static pthread_barrier_t barrier;
static int arrived;

static void march(void) {
    for (int round = 1; round <= 10; round++) {
        __atomic_fetch_add(&arrived, 1, __ATOMIC_SEQ_CST);
        pthread_barrier_wait(&barrier);
        CHECK(__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) >= round * 4);
    }
}

int main(void) {
    pthread_barrier_init(&barrier, NULL, 4);
    for (int i = 0; i < 3; i++) THREAD(march());
    march();
}
