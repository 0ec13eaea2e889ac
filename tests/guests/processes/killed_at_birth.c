// A child can be killed before it has run at all.
#include "../guest.h"

TEST {
    for (int i = 0; i < 6; i++) {
        int number = i % 2 ? SIGKILL : SIGTERM;
        pid_t child = CHILD(pause());
        kill(child, number);
        DIES(child, number);
    }
}
