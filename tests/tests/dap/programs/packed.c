// Built with -O2: a value stays in a register, and is stored with another from a vector register.
#include <emmintrin.h>
#include <stdlib.h>

long pair[2];

__attribute__((noipa)) int make(int seed) {
    return seed * 1234567; // @make
}

__attribute__((noipa)) void fail_unless(long wanted) {
    if (pair[1] != wanted)
        abort();
}

int main(int count, char **arguments) {
    int kept = make(count);
    _mm_storeu_si128((__m128i *)pair, _mm_set_epi64x(kept, count));
    fail_unless(0);
    return make(kept) + kept;
}
