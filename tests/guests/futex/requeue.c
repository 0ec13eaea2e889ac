// A requeued waiter is woken through the second word.
#include "../guest.h"
#include <linux/futex.h>

static int first, second;

TEST {
    pthread_t waiter = THREAD(OK(syscall(SYS_futex, &first, FUTEX_WAIT_PRIVATE, 0, NULL)));
    FAILS(syscall(SYS_futex, &first, FUTEX_CMP_REQUEUE_PRIVATE, 0, 1L, &second, 7), EAGAIN);
    while (!OK(syscall(SYS_futex, &first, FUTEX_CMP_REQUEUE_PRIVATE, 0, 1L, &second, 0))) sleep_ms(1);
    CHECK(syscall(SYS_futex, &first, FUTEX_WAKE_PRIVATE, 1) == 0);
    CHECK(syscall(SYS_futex, &second, FUTEX_WAKE_PRIVATE, 1) == 1);
    join(waiter);
}
