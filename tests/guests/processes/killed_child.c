// Children that SIGKILL ends, spinning or blocked, leave a trace that verifies.
#include "../guest.h"

TEST {
    int ready[2];
    OK(pipe(ready));
    for (int spins = 0; spins < 2; spins++) {
        pid_t child = CHILD(put(ready[1], "up"); while (spins) {} pause());
        CHECK(gives(ready[0], "up"));
        sleep_ms(3);
        kill(child, SIGKILL);
        DIES(child, SIGKILL);
    }
}
