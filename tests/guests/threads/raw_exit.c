// The status of a process whose only thread calls `exit`, not `exit_group`, is that thread's.
// status: 9
#include "../guest.h"

int main(void) {
    join(THREAD());
    sleep_ms(20);
    syscall(SYS_exit, 9);
}
