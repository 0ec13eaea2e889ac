// Stores 1, 2, 3... to one byte, each after something else has happened to its page.
#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>

enum { PAGE = 4096, WATCHED = 1024 };

_Alignas(PAGE) volatile char page[PAGE];
static char stores;

static void store(void) { page[WATCHED] = ++stores; }

static void pass_time(uint64_t ticks) {
    while (ticks--) __asm__ volatile("");
}

__attribute__((target("avx"))) static void store_nothing(void) {
    _mm_maskstore_ps((float *)&page[WATCHED], _mm_setzero_si128(), _mm_setzero_ps());
}

static void disturb_in_every_way(void) {
    page[0]++, store();
    volatile char *to = page;
    uint64_t count = WATCHED;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(7) : "memory");
    store();
    __asm__ volatile("fxsave64 %0" : "=m"(page[0])::"memory");
    store();
    getrandom((void *)page, 8, 0), store();
    mprotect((void *)page, PAGE, PROT_READ), mprotect((void *)page, PAGE, PROT_READ | PROT_WRITE);
    store();
    mmap((void *)page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    store();
    // It counts as a store, though it could never fault.
    store_nothing(), ++stores;
}

int main(void) {
    disturb_in_every_way();
    for (int index = 0; index < 100000; index++) page[0]++;
    disturb_in_every_way();
    pass_time(300000000);
    disturb_in_every_way();
    printf("%d\n", stores);
}
