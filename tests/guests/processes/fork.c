// A child has a copy of its parent's memory, and a status of its own.
// build: -pie
// build: -static
#include "../guest.h"

static volatile int value = 1;

TEST {
    pid_t parent = getpid();
    EXITS(CHILD(CHECK(value == 1 && getppid() == parent && gettid() == getpid()); value = 2; puts("child"); exit(7)), 7);
    CHECK(value == 1);
    puts("parent");
}
