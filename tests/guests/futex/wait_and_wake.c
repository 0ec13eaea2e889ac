// A wake counts the waiters that it woke, for private and shared keys alike.
#include "../guest.h"
#include <linux/futex.h>

static int word, private;

TEST {
    for (private = 0; private <= FUTEX_PRIVATE_FLAG; private += FUTEX_PRIVATE_FLAG) {
        CHECK(syscall(SYS_futex, &word, FUTEX_WAKE | private, 1) == 0);
        pthread_t waiter = THREAD(OK(syscall(SYS_futex, &word, FUTEX_WAIT | private, 0, NULL)));
        while (OK(syscall(SYS_futex, &word, FUTEX_WAKE | private, 5)) != 1) sleep_ms(1);
        join(waiter);
    }
}
