// A handler interrupts a wait, which SA_RESTART resumes.
#include "../guest.h"
#include <linux/futex.h>

static volatile int word;
HANDLER(release) { word = 1; }

TEST {
    handle(SIGALRM, count_signal, 0);
    alarm_every_us(2000);
    FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL), EINTR);
    handle(SIGALRM, release, SA_RESTART);
    FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL), EAGAIN);
}
