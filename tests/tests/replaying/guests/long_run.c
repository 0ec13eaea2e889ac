// Does one thing early, then rewrites part of a heap for a long time.
// Arguments: the rounds, the MiB of the heap, and the pages that each round writes.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE = 4096, STEPS_PER_ROUND = 100000 };

_Alignas(PAGE) volatile uint64_t written_early[PAGE / 8];
_Alignas(PAGE) volatile uint64_t written_midway[PAGE / 8];

__attribute__((noipa, aligned(PAGE))) void early(void) { written_early[0] = 42; }

// The value is as it was, which no comparison of memory would notice.
__attribute__((noipa, aligned(PAGE))) void midway(void) { written_midway[0] = 0; }

__attribute__((noipa, aligned(PAGE))) uint64_t mix(uint64_t state, uint64_t step) {
    return (state ^ step) * 6364136223846793005u + 1;
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    uint64_t rounds = atol(arguments[1]), pages = atol(arguments[2]) * 256;
    uint64_t pages_per_round = atol(arguments[3]), state = 1, page = 0;
    volatile char *heap = memset(malloc(pages * PAGE), 1, pages * PAGE);
    early();
    for (uint64_t round = 0; round < rounds; round++) {
        if (round == rounds / 2) midway();
        for (uint64_t step = 0; step < STEPS_PER_ROUND; step++) state = mix(state, step);
        for (uint64_t index = 0; index < pages_per_round; index++) heap[page++ % pages * PAGE] = state;
    }
    printf("%lu\n", state);
    return 0;
}
