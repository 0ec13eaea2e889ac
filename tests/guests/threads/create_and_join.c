// Threads start, return values and are joined.
// build: -pie
// build: -static
// build: -O0
#include "../guest.h"

static void *square(void *value) { return (void *)((long)value * (long)value); }

int main(void) {
    pthread_t threads[8];
    for (long i = 0; i < 8; i++) CHECK(pthread_create(&threads[i], NULL, square, (void *)i) == 0);
    for (long i = 0; i < 8; i++) {
        void *result;
        CHECK(pthread_join(threads[i], &result) == 0 && (long)result == i * i);
    }
}
