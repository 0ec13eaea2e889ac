// The time-stamp counter rises, and replays.
// varies: the counter
#include "../guest.h"
#include <x86intrin.h>

TEST {
    unsigned processor;
    uint64_t first = __rdtsc();
    sleep_ms(1);
    uint64_t second = __rdtscp(&processor);
    CHECK(second > first);
    printf("%lu %lu %u\n", first, second, processor);
}
