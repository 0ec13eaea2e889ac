// r11, in which the translator counts, keeps the guest's value across loops, calls and signals.
#include "../guest.h"

TEST {
    handle(SIGALRM, count_signal, 0);
    alarm_every_us(1000);
    while (signals_counted < 8) {
        uint64_t sum, rounds = 1000;
        __asm__ volatile("sub $128, %%rsp; xor %%r11d, %%r11d; jmp 2f\n"
                         "1: add %1, %%r11; ret\n"
                         "2: call 1b; dec %1; jnz 2b; mov %%r11, %0; add $128, %%rsp"
                         : "=r"(sum), "+r"(rounds) : : "r11", "cc");
        CHECK(sum == 500500);
    }
}
