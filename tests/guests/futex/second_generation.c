// `futex_wait`, `futex_wake` and `futex_requeue` share their queues with `futex`.
#include "../guest.h"
#include <linux/futex.h>

enum { WAKE = 454, WAIT, REQUEUE, FLAGS = FUTEX_32 | FUTEX_PRIVATE_FLAG };
static int words[2];

TEST {
    // An older kernel has none of them.
    if (syscall(WAKE, words, 1L, 1, FLAGS) == -1 && errno == ENOSYS) return;
    struct timespec past = {};
    FAILS(syscall(WAIT, words, 1L, 1L, FLAGS, NULL, 0), EAGAIN);
    FAILS(syscall(WAIT, words, 0L, 1L, FLAGS, &past, CLOCK_REALTIME), ETIMEDOUT);
    FAILS(syscall(WAIT, words, 0L, 1L << 32, FLAGS, NULL, 0), EINVAL);
    FAILS(syscall(WAKE, words, 1L, 1, FUTEX_PRIVATE_FLAG), EINVAL);
    pthread_t waiter = THREAD(CHECK(syscall(WAIT, words, 0L, 2L, FLAGS, NULL, 0) == 0));
    struct futex_waitv pair[2] = {{0, (uintptr_t)&words[0], FLAGS}, {0, (uintptr_t)&words[1], FLAGS}};
    while (OK(syscall(REQUEUE, pair, 0, 0, 1)) == 0) sleep_ms(1);
    CHECK(syscall(WAKE, &words[1], 1L, 1, FLAGS) == 0 && syscall(WAKE, &words[1], 2L, 0, FLAGS) == 0);
    CHECK(syscall(SYS_futex, &words[1], FUTEX_WAKE_PRIVATE, 1) == 1);
    join(waiter);
}
