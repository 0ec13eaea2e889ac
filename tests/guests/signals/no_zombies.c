// Children leave no zombie when SIGCHLD is ignored, or has SA_NOCLDWAIT.
#include "../guest.h"

TEST {
    signal(SIGCHLD, SIG_IGN);
    CHILD();
    FAILS(wait(NULL), ECHILD);
    handle(SIGCHLD, count_signal, SA_NOCLDWAIT | SA_RESTART);
    CHILD();
    FAILS(wait(NULL), ECHILD);
}
