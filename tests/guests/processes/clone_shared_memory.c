// A process that shares memory without being a thread runs beside its parent.
#include "../guest.h"

static volatile int turn;

static int body(void *unused) {
    while (turn != 1) {}
    turn = 2;
    return 5;
}

TEST {
    pid_t child = OK(clone(body, pages(8, READ_WRITE) + 8 * PAGE, CLONE_VM | SIGCHLD, NULL));
    turn = 1;
    EXITS(child, 5);
    CHECK(turn == 2);
}
