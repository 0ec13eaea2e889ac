// A write that a signal interrupts returns what it had written.
#include "../guest.h"

TEST {
    int ends[2];
    OK(pipe(ends));
    int capacity = OK(fcntl(ends[1], F_SETPIPE_SZ, PAGE));
    handle(SIGALRM, count_signal, SA_RESTART);
    alarm_every_us(3000);
    CHECK(write(ends[1], pages(4, READ_WRITE), 4 * PAGE) == capacity);
}
