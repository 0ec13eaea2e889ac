// The processor's number replays, read as the vDSO reads it.
// varies: the processor
#include "../guest.h"
#include <cpuid.h>

TEST {
    unsigned a, b, c = 0, d, limit = 0;
    uint64_t number = 0;
    __get_cpuid_count(7, 0, &a, &b, &c, &d);
    if (c & bit_RDPID) __asm__ volatile("rdpid %0" : "=r"(number));
    __asm__ volatile("lsl %1, %0" : "+r"(limit) : "r"(0x7b) : "cc");
    printf("%lu %u %d\n", number, limit, OK(sched_getcpu()));
}
