// A worker adds up squares, and then the main thread expects another total.
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static long total, rounds;
// Rewriting it makes rounds take time, and checkpoints take memory.
static volatile char ballast[2 << 20];
static __thread long calls;

static long square(long number) {
    calls++; // @count
    return number * number; // @square
} // @leave

static void *work(void *unused) {
    static const int lanes[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    __asm__ volatile("vmovdqu %0, %%ymm9" : : "m"(lanes) : "xmm9");
    for (long round = 1; round <= rounds; round++) { // @loop
        long term = square(round); // @call
        total += term; // @add
        for (long at = 0; at < sizeof ballast; at += 64) ballast[at] = round;
    }
    return 0;
}

int main(int count, char **arguments) {
    pthread_t worker;
    rounds = atol(arguments[1]); // @begin
    pthread_create(&worker, 0, work, 0);
    pthread_join(worker, 0);
    dprintf(1, "the total is %ld\n", total); // @print
    assert(total == 0); // @fail
}
