// Rewrites part of a heap for a long time. Halfway, it writes each member of `quiet` in another
// way, with a busy counter next to them all.
// Arguments: the rounds, the MiB of the heap, and the pages that each round writes.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>

enum { PAGE = 4096, STEPS_PER_ROUND = 100000, CHUNK = 65536 };

_Alignas(64) volatile struct {
    char busy, plain, same, padding[13];
    char vector[16], string[16], kernel[16], pushed[16], local[16], atomic[16], padding_too[16];
    char saved[512];
} quiet;
_Alignas(CHUNK) volatile char straddled[2 * CHUNK];
_Alignas(PAGE) volatile char discarded[PAGE];

__attribute__((noipa)) void early(void) { quiet.plain = 42; }

__attribute__((noipa)) static void write_in_every_way(void) {
    // The value is as it was, which no comparison of memory would notice.
    quiet.same = 0;
    __asm__ volatile("movups %%xmm0, %0" : "=m"(quiet.vector));
    __asm__ volatile("movups %%xmm0, %0" : "=m"(straddled[CHUNK - 1]));
    volatile char *to = quiet.string;
    uint64_t count = sizeof quiet.string;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(7) : "memory");
    __asm__ volatile("xchg %0, %%rsp; push %0; pop %%rsp" : "=&r"(to) : "0"(quiet.pushed + 16));
    __asm__ volatile("sub %%fs:0, %0; movb $1, %%fs:(%0)" : "=r"(to) : "0"(quiet.local + 15));
    __asm__ volatile("lock incl %0" : "+m"(quiet.atomic[12]));
    __asm__ volatile("fxsave64 %0" : "=m"(quiet.saved));
    getrandom((void *)quiet.kernel, sizeof quiet.kernel, 0);
    madvise((void *)discarded, PAGE, MADV_DONTNEED);
    puts("halfway"), fflush(stdout);
}

__attribute__((noipa)) uint64_t mix(uint64_t state, uint64_t step) {
    return (state ^ step) * 6364136223846793005u + 1;
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    uint64_t rounds = atol(arguments[1]), pages = atol(arguments[2]) * 256;
    uint64_t pages_per_round = atol(arguments[3]), state = 1, page = 0;
    volatile char *heap = memset(malloc(pages * PAGE), 1, pages * PAGE);
    early();
    for (uint64_t round = 0; round < rounds; round++) {
        // `midway` is in the middle of busy code, and runs once.
        __asm__ volatile("cmp %0, %1; jne 1f; .globl midway; midway: nop; 1:" ::"r"(round), "r"(rounds / 2));
        if (round == rounds / 2) write_in_every_way();
        for (uint64_t step = 0; step < STEPS_PER_ROUND; step++) state = mix(state, step);
        for (uint64_t index = 0; index < pages_per_round; index++) heap[page++ % pages * PAGE] = state;
        quiet.busy++;
    }
    printf("%lu\n", state);
    return 0;
}
