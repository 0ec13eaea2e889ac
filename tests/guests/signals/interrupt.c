// Without SA_RESTART, blocking calls fail with EINTR and leave their buffers alone.
#include "../guest.h"

TEST {
    int ends[2], status = 7;
    char byte = 'x';
    OK(pipe(ends));
    pid_t child = CHILD(pause());
    handle(SIGALRM, count_signal, 0);
    alarm_every_us(2000);
    FAILS(read(ends[0], &byte, 1), EINTR);
    FAILS(waitpid(child, &status, 0), EINTR);
    FAILS(pause(), EINTR);
    CHECK(byte == 'x' && status == 7);
    kill(child, SIGTERM);
    DIES(child, SIGTERM);
}
