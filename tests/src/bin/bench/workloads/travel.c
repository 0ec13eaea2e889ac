// Computes and rewrites a heap, does something rare after a sixth of its time, and fails at the end.
// Arguments: the seconds, the MiB of the heap, and how many MiB of it to rewrite in a second.
#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PAGE_WORDS = 512, PAGES_IN_MIB = 256, STEPS = 20000 };

uint64_t rounds, has_counted, rarely_written;

static uint64_t compute(uint64_t state) {
    for (int step = 0; step < STEPS; step++) {
        state = state * 6364136223846793005u + step; // @busy
        state ^= state >> 29;
    }
    return state;
}

int main(int count, char **arguments) {
    double seconds = atof(arguments[1]), rate = atof(arguments[3]) * PAGES_IN_MIB, now = 0;
    uint64_t pages = atol(arguments[2]) * PAGES_IN_MIB, written = 0, state = 1;
    uint64_t *heap = malloc(pages * PAGE_WORDS * sizeof *heap);
    for (uint64_t index = 0; index < pages * PAGE_WORDS; index++) heap[index] = index;
    for (; now < seconds; rounds++) {
        state = compute(state);
        now = (double)clock() / CLOCKS_PER_SEC;
        for (int burst = 0; burst < 1000 && written < now * rate; burst++) {
            heap[written++ % pages * PAGE_WORDS] = state;
        }
        if (now > seconds / 30 && !has_counted) {
            printf("passes %lu\n", rounds * STEPS);
            fflush(stdout);
            has_counted = 1; // @counted
        }
        if (now > seconds / 6 && !rarely_written) {
            rarely_written = 1; // @rare
        }
    }
    printf("rounds %lu\n", rounds);
    fflush(stdout);
    for (int last = 0; last < 100; last++) {
        state = compute(state);
        heap[last] = state;
    }
    assert(state == 0);
}
