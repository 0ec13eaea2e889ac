// A handler starts with clean floating-point state, and cannot harm the interrupted code's.
// build: -mavx2
#include "../guest.h"
#include <immintrin.h>

HANDLER(clobber) {
    CHECK(_mm_getcsr() == 0x1f80);
    __asm__ volatile("vzeroall; fninit");
    signals_counted++;
}

TEST {
    uint64_t before[4] = {1, 2, 3, 4}, after[4];
    double x87;
    handle(SIGALRM, clobber, 0);
    _mm_setcsr(0x7f80);
    alarm_every_us(1000);
    __asm__ volatile("vmovdqu %2, %%ymm9; fld1; 1: cmpl $3, %3; jl 1b; vmovdqu %%ymm9, %0; fstpl %1"
                     : "=m"(after), "=m"(x87) : "m"(before), "m"(signals_counted) : "xmm9", "cc");
    CHECK(!memcmp(before, after, sizeof after) && x87 == 1 && _mm_getcsr() == 0x7f80);
}
