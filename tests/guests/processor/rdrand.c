// Random numbers from the processor replay, in each width, with their carry flag.
// build: -mrdrnd -mrdseed
// varies: the numbers
#include "../guest.h"
#include <immintrin.h>

TEST {
    unsigned long long wide, seed;
    unsigned middle;
    unsigned short narrow;
    while (!_rdrand64_step(&wide) || !_rdrand32_step(&middle) || !_rdrand16_step(&narrow)) {}
    while (!_rdseed64_step(&seed)) {}
    CHECK(wide != seed);
    printf("%llx %x %x %llx\n", wide, middle, narrow, seed);
}
