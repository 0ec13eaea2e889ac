// A daemon outlives the process that started it.
#include "../guest.h"

TEST {
    int ends[2];
    OK(pipe(ends));
    EXITS(CHILD(OK(setsid()); pid_t parent = getpid(); CHILD(while (getppid() == parent) sleep_ms(1); put(ends[1], "alive"))), 0);
    close(ends[1]);
    CHECK(gives(ends[0], "alive") && gives(ends[0], ""));
}
