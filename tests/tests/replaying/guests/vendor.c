// Prints what differs between makers of CPUs.

#include <immintrin.h>
#include <stdio.h>

static volatile float operands[8] = {1.5f, 3, 0.007f, -9, 0, 1e38f, 77, 1e-40f};

static void show(__m256 vector) {
    for (int lane = 0; lane < 8; lane++) printf("%a ", vector[lane]);
}

#define SHOW(text)                                                                 \
    do {                                                                           \
        __m256 in = _mm256_loadu_ps((float *)operands), out = in + in;             \
        __asm__(text : "+x"(out) : "x"(in), "m"(in));                              \
        show(out);                                                                 \
    } while (0)

int main(int count, char **arguments) {
    SHOW("rcpss %x1, %x0");
    SHOW("rsqrtps %2, %x0");
    SHOW("vrcpps %t1, %t0");
    SHOW("vrsqrtps %x1, %x0");
    SHOW("vrsqrtss %2, %x1, %x0");
    long double sine, cosine;
    __asm__("fsincos" : "=t"(cosine), "=u"(sine) : "0"((long double)operands[1]));
    printf("%La %La\n", sine, cosine);
    __asm__ volatile("popcnt %%eax, %%eax" ::: "eax", "cc");
    if (count > 9) __asm__ volatile("vpxorq %zmm16, %zmm16, %zmm16");
}
