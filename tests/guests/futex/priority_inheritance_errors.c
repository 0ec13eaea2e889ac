// The priority-inheriting operations store the owner's id and check it.
#include "../guest.h"
#include <linux/futex.h>

static int word;

TEST {
    FAILS(syscall(SYS_futex, &word, FUTEX_UNLOCK_PI_PRIVATE), EPERM);
    OK(syscall(SYS_futex, &word, FUTEX_TRYLOCK_PI_PRIVATE));
    CHECK(word == gettid());
    FAILS(syscall(SYS_futex, &word, FUTEX_LOCK_PI_PRIVATE, 0, NULL), EDEADLK);
    join(THREAD(FAILS(syscall(SYS_futex, &word, FUTEX_LOCK_PI_PRIVATE, 0, &(struct timespec){1, 0}), ETIMEDOUT)));
    OK(syscall(SYS_futex, &word, FUTEX_UNLOCK_PI_PRIVATE));
    CHECK(word == 0);
}
