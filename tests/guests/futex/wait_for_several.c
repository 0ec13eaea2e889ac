// `futex_waitv` says which word woke it, and leaves the queues of the others.
#include "../guest.h"
#include <linux/futex.h>

static int *words, flag;

static void wait_on(int *memory, int privacy) {
    words = memory, flag = privacy;
    struct futex_waitv waits[4];
    for (int i = 0; i < 4; i++) waits[i] = (struct futex_waitv){0, (uintptr_t)&words[i < 3 ? i : 0], FUTEX_32 | flag};
    struct timespec past = {};
    if (syscall(SYS_futex_waitv, waits, 4, 0, &past, CLOCK_MONOTONIC) == -1 && errno == ENOSYS) exit(0);
    CHECK(errno == ETIMEDOUT);
    pthread_t waker = THREAD(while (syscall(SYS_futex, &words[1], FUTEX_WAKE | flag, 1) == 0) sleep_ms(1));
    CHECK(syscall(SYS_futex_waitv, waits, 4, 0, NULL, 0) == 1);
    join(waker);
    CHECK(syscall(SYS_futex, &words[0], FUTEX_WAKE | flag, 9) == 0);
    waker = THREAD(while (syscall(SYS_futex, &words[0], FUTEX_WAKE | flag, 9) == 0) sleep_ms(1));
    CHECK(syscall(SYS_futex_waitv, waits, 4, 0, NULL, 0) % 3 == 0);
    join(waker);
    words[2] = 1;
    FAILS(syscall(SYS_futex_waitv, waits, 4, 0, NULL, 0), EAGAIN);
    FAILS(syscall(SYS_futex_waitv, waits, 0, 0, NULL, 0), EINVAL);
    FAILS(syscall(SYS_futex_waitv, waits, 4, 0, &past, CLOCK_BOOTTIME), EINVAL);
    waits[1].flags = 0;
    FAILS(syscall(SYS_futex_waitv, waits, 4, 0, NULL, 0), EINVAL);
}

TEST {
    wait_on((int *)pages(1, READ_WRITE), FUTEX_PRIVATE_FLAG);
    wait_on((int *)shared_pages(1, -1), 0);
}
