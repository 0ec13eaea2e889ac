// `xsave` fits in the size that `cpuid` states, and `xrstor` brings the state back.
// build: -mavx2
#include "../guest.h"
#include <cpuid.h>

TEST {
    static uint8_t area[16384] __attribute__((aligned(64)));
    unsigned a, size, c, d;
    uint64_t in[4] = {1, 2, 3, 4}, out[4];
    __cpuid_count(13, 0, a, size, c, d);
    memset(area + size, 0x55, sizeof area - size);
    __asm__ volatile("vmovdqu %2, %%ymm3; xsave64 %1; vzeroall; xrstor64 %1; vmovdqu %%ymm3, %0"
                     : "=m"(out), "+m"(area) : "m"(in), "a"(0xff), "d"(0) : "xmm3");
    CHECK(!memcmp(in, out, sizeof in));
    for (size_t i = size; i < sizeof area; i++) CHECK(area[i] == 0x55);
    observe(area, size);
}
