// A thread's stack can be shared memory, and take a signal frame.
#include "../guest.h"

static void *body(void *unused) {
    raise(SIGUSR1);
    printf("%d\n", signals_counted);
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    handle(SIGUSR1, count_signal, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, shared_pages(32, -1), 32 * PAGE);
    CHECK(pthread_create(&thread, &attributes, body, NULL) == 0);
    join(thread);
}
