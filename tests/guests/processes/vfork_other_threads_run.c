// Other threads run while one waits for its vfork child.
#include "../guest.h"

static int ends[2];

TEST {
    OK(pipe(ends));
    LATER(put(ends[1], "go"));
    pid_t child = OK(vfork());
    if (child == 0) _exit(gives(ends[0], "go"));
    EXITS(child, 1);
}
