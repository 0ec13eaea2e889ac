// A jump into the middle of an instruction runs the bytes that are there.
#include "../guest.h"

TEST {
    for (int skip = 0; skip < 2; skip++) {
        int result = 0;
        // Whole, it is `mov $0x9090c0ff, %eax`. From its second byte, `inc %eax` and two `nop`s.
        __asm__ volatile("test %1, %1; jnz 1f; .byte 0xb8; 1: .byte 0xff, 0xc0, 0x90, 0x90"
                         : "+a"(result) : "r"(skip) : "cc");
        CHECK(result == (skip ? 1 : (int)0x9090c0ff));
    }
}
