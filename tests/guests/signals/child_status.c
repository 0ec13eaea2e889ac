// SIGCHLD says which child ended, and how.
#include "../guest.h"

static volatile pid_t ended;
HANDLER(note) { CHECK(info->si_code == CLD_EXITED && info->si_status == 4); ended = info->si_pid; }

TEST {
    handle(SIGCHLD, note, SA_RESTART);
    pid_t child = CHILD(_exit(4));
    while (ended != child) sleep_ms(1);
    EXITS(child, 4);
}
