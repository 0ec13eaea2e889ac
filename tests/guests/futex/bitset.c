// A wake reaches only waiters whose bits it shares.
#include "../guest.h"
#include <linux/futex.h>

static int word;
static long wake(int bits) { return OK(syscall(SYS_futex, &word, FUTEX_WAKE_BITSET_PRIVATE, 1, NULL, NULL, bits)); }

TEST {
    pthread_t waiter = THREAD(OK(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 0, NULL, NULL, 2)));
    do {
        sleep_ms(2);
        CHECK(wake(5) == 0);
    } while (!wake(6));
    join(waiter);
}
