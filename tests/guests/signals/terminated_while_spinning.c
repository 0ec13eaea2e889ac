// A fatal signal ends a process that makes no system calls.
// status: 142
#include "../guest.h"

TEST {
    alarm_every_us(5000);
    for (;;) {}
}
