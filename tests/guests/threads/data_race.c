// A data race replays with the very same result.
// varies: the interleaving
#include "../guest.h"

static volatile unsigned long state = 1, rounds[2];

static void race(int side) {
    while (rounds[side] < 500000 || !rounds[!side]) state = state * 31 + side, rounds[side]++;
}

int main(void) {
    pthread_t other = THREAD(race(1));
    race(0);
    join(other);
    printf("%lx %lu %lu\n", state, rounds[0], rounds[1]);
}
