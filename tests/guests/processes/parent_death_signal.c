// A child hears of its parent's death.
#include "../guest.h"
#include <sys/prctl.h>

TEST {
    int ready[2], result[2];
    OK(pipe(ready)), OK(pipe(result));
    pid_t parent = CHILD({
        sigset_t set = mask(SIG_BLOCK, SIGUSR1);
        int number = 0;
        CHILD(prctl(PR_SET_PDEATHSIG, SIGUSR1); prctl(PR_GET_PDEATHSIG, &number); put(ready[1], "up");
              CHECK(sigwaitinfo(&set, NULL) == number); put(result[1], "heard"));
        CHECK(gives(ready[0], "up"));
    });
    EXITS(parent, 0);
    close(result[1]);
    CHECK(gives(result[0], "heard") && gives(result[0], ""));
}
