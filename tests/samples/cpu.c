// Results that differ between vendors and machines.
#include "bare.h"

static word area[128] __attribute__((aligned(64)));

int main(void) {
    word estimates = 0, functions = 0, flags = 0, saved = 0;
    for (int step = 1; step < 200; step++) {
        union { float number; unsigned bits; } estimate = {step * 1.37f}, root = estimate;
        __asm__("rcpps %0, %0" : "+x"(estimate.number));
        __asm__("rsqrtps %0, %0" : "+x"(root.number));
        estimates = mix(mix(estimates, estimate.bits), root.bits);

        union { long double number; word bits; } sine = {step * 0.731L}, power = {step / 211.0L};
        __asm__("fsin" : "+t"(sine.number));
        __asm__("f2xm1" : "+t"(power.number));
        functions = mix(mix(functions, sine.bits), power.bits);

        word product = step * 0x9e3779b97f4a7c15, after;
        __asm__("imul %0, %0; pushf; pop %1" : "+r"(product), "=r"(after) : : "cc");
        flags = mix(flags, after);
        __asm__("bsf %0, %0; pushf; pop %1" : "+r"(product), "=r"(after) : : "cc");
        flags = mix(flags, after);
    }
    __asm__("xsave %0" : "+m"(area) : "a"(7), "d"(0));
    for (int index = 0; index < 128; index++) saved = mix(saved, area[index]);
    unsigned leaf = 1, b, c = 0, d, low, high;
    __asm__("cpuid" : "+a"(leaf), "=b"(b), "+c"(c), "=d"(d));
    __asm__ volatile("rdtsc" : "=a"(low), "=d"(high));
    show("estimates", estimates);
    show("functions", functions);
    show("flags", flags);
    show("xsave", saved);
    show("cpuid", (word)c << 32 | d);
    show("rdtsc", (word)high << 32 | low);
    return 0;
}
