// A loop that only the counter ends replays with the same number of rounds.
// varies: the rounds
#include "../guest.h"
#include <x86intrin.h>

TEST {
    uint64_t start = __rdtsc(), rounds = 0;
    while (__rdtsc() - start < 100000) rounds++;
    printf("%lu\n", rounds);
}
