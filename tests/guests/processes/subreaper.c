// A subreaper adopts its orphans, and no process of the recorder's.
#include "../guest.h"
#include <sys/prctl.h>

TEST {
    int adopting = 0, total = 0, status;
    OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    OK(prctl(PR_GET_CHILD_SUBREAPER, &adopting));
    CHILD(CHILD(sleep_ms(5); _exit(1)); _exit(2));
    while (wait(&status) > 0) total += 10 + WEXITSTATUS(status);
    CHECK(adopting == 1 && total == 23);
}
