// Each thread has its own variables, and their destructors run.
// build: -pie
// build: -static
#include "../guest.h"

static __thread volatile int own = 5;
static pthread_key_t key;
static void destroy(void *value) { puts(value); }

int main(void) {
    pthread_key_create(&key, destroy);
    own = 6;
    join(THREAD(CHECK(own == 5); own = 7; pthread_setspecific(key, "destroyed")));
    CHECK(own == 6);
}
