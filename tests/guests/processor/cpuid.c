// `cpuid` and `xgetbv` agree with each other, and replay.
// varies: the processor model
#include "../guest.h"
#include <cpuid.h>

TEST {
    unsigned a, b, c, d, low, high;
    __cpuid(1, a, b, c, d);
    CHECK((d & bit_SSE2) && (c & bit_OSXSAVE));
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    CHECK((low & 3) == 3 && !(c & bit_AVX) == !(low & 4));
    for (unsigned leaf = 0; leaf < 16; leaf++) {
        __cpuid_count(leaf, 0, a, b, c, d);
        printf("%x %x %x %x\n", a, b, c, d);
    }
}
