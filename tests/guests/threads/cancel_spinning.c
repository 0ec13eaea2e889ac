// Asynchronous cancellation unwinds out of a signal frame in a loop.
#include "../guest.h"

static volatile bool spinning;

TEST {
    void *result;
    pthread_t spinner = THREAD(pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); for (;;) spinning = true);
    while (!spinning) sleep_ms(1);
    pthread_cancel(spinner);
    CHECK(pthread_join(spinner, &result) == 0 && result == PTHREAD_CANCELED);
}
