// Two hundred threads are alive at once.
#include "../guest.h"

static pthread_barrier_t barrier;
static void *meet(void *unused) { return pthread_barrier_wait(&barrier), NULL; }

int main(void) {
    pthread_t threads[200];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 16384);
    pthread_barrier_init(&barrier, NULL, COUNT(threads));
    for (int i = 0; i < COUNT(threads); i++) CHECK(pthread_create(&threads[i], &small, meet, NULL) == 0);
    for (int i = 0; i < COUNT(threads); i++) join(threads[i]);
}
