// Cancelling a thread that is blocked runs its clean-up.
// build: -pie
// build: -fexceptions
#include "../guest.h"

static int ends[2];
static void clean_up(void *text) { puts(text); }

int main(void) {
    void *result;
    OK(pipe(ends));
    pthread_t reader = THREAD(pthread_cleanup_push(clean_up, "cleaned"); gives(ends[0], ""); pthread_cleanup_pop(0));
    sleep_ms(5);
    pthread_cancel(reader);
    CHECK(pthread_join(reader, &result) == 0 && result == PTHREAD_CANCELED);
}
