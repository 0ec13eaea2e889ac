// Carry and direction flags survive loops that signals interrupt anywhere.
#include "../guest.h"

TEST {
    handle(SIGALRM, count_signal, 0);
    alarm_every_us(1000);
    while (signals_counted < 8) {
        uint64_t flags, rounds = 10000;
        __asm__ volatile("lea -128(%%rsp), %%rsp; stc; std; 1: dec %1; jnz 1b;"
                         "pushf; pop %0; cld; lea 128(%%rsp), %%rsp"
                         : "=r"(flags), "+r"(rounds) : : "cc");
        CHECK((flags & 0x401) == 0x401);
    }
}
