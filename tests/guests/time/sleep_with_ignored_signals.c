// Ignored signals do not cut a sleep short.
#include "../guest.h"

TEST {
    signal(SIGALRM, SIG_IGN);
    alarm_every_us(1000);
    pid_t child = CHILD(sleep_ms(2));
    CHECK(usleep(20000) == 0);
    EXITS(child, 0);
}
