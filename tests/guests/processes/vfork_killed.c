// The parent goes on when its vfork child is killed.
#include "../guest.h"

TEST {
    for (int number = SIGTERM; number >= SIGKILL; number -= SIGTERM - SIGKILL) {
        pid_t child = OK(vfork());
        if (child == 0) kill(getpid(), number), _exit(0);
        DIES(child, number);
    }
}
