// Atomic instructions of each size keep their registers and flags while another process competes.
#include "../guest.h"

enum { ROUNDS = 3000 };
struct totals { uint8_t byte; uint16_t half; uint32_t lock, plain; uint64_t wide; };

static void add(volatile struct totals *totals) {
    long sum = 0;
    for (int i = 0; i < ROUNDS; i++) {
        uint16_t half = 1;
        uint8_t carry, overflow;
        __asm__ volatile("lock xadd %1, %0" : "+m"(totals->half), "+c"(half));
        __asm__ volatile("lock incb %0; seto %1" : "+m"(totals->byte), "=a"(overflow));
        __asm__ volatile("stc; lock adcq $0, %0; setc %1" : "+m"(totals->wide), "=c"(carry));
        CHECK(!carry);
        while (__atomic_exchange_n(&totals->lock, 1, __ATOMIC_ACQUIRE)) sched_yield();
        totals->plain++;
        totals->lock = 0;
        sum = 3 * sum + half + overflow;
    }
    OBSERVE(sum);
}

TEST {
    volatile struct totals *totals = (void *)shared_pages(1, -1);
    pid_t child = CHILD(add(totals));
    add(totals);
    EXITS(child, 0);
    CHECK(totals->byte == (uint8_t)(2 * ROUNDS) && totals->half == (uint16_t)(2 * ROUNDS));
    CHECK(totals->plain == 2 * ROUNDS && totals->wide == 2 * ROUNDS);
}
