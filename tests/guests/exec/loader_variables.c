// The guest's LD_ variables reach its own loader, and no other.
#include "../guest.h"

TEST {
    char *environment[] = {"LD_PRELOAD=no-such-library.so", NULL};
    OK(execle("/bin/echo", "echo", "ran", NULL, environment));
}
