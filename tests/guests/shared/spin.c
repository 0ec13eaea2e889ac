// Two processes take turns by spinning on a shared word.
#include "../guest.h"

static void play(volatile int *turn, int side) {
    for (int round = side; round < 6; round += 2) {
        while (*turn != round) __builtin_ia32_pause();
        *turn = round + 1;
    }
}

TEST {
    int *turn = (int *)shared_pages(1, -1);
    pid_t child = CHILD(play(turn, 1));
    play(turn, 0);
    EXITS(child, 0);
}
