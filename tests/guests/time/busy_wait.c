// A loop that polls the clock ends, after the same number of rounds in a replay.
// varies: the rounds
#include "../guest.h"

TEST {
    long rounds = 0;
    for (int64_t end = now_ns() + 200000; now_ns() < end;) rounds++;
    printf("%ld\n", rounds);
}
