// `futex_waitv` says which word woke it, or is refused.
// refused: the second generation of futex calls
#include "../guest.h"
#include <linux/futex.h>

static int words[2];

TEST {
    struct futex_waitv waits[2];
    for (int i = 0; i < 2; i++) waits[i] = (struct futex_waitv){0, (uintptr_t)&words[i], FUTEX_32 | FUTEX_PRIVATE_FLAG};
    THREAD(while (syscall(SYS_futex, &words[1], FUTEX_WAKE_PRIVATE, 1) == 0) sleep_ms(1));
    long woken = syscall(SYS_futex_waitv, waits, 2, 0, NULL, 0);
    CHECK(woken == 1 || (woken == -1 && errno == ENOSYS));
}
