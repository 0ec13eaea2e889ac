// The parent and its other threads go on when a vfork child is killed while it waits.
#include "../guest.h"
#include <linux/futex.h>

static volatile pid_t waiting;
static int word;

int main(void) {
    pthread_t killer = THREAD(while (!waiting) sleep_ms(1); sleep_ms(5); OK(kill(waiting, SIGKILL)));
    pid_t child = OK(vfork());
    if (child == 0) waiting = getpid(), syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL), _exit(0);
    DIES(child, SIGKILL);
    CHECK(syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1) == 0);
    join(killer);
}
