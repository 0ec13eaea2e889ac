// The x87 environment holds a guest address, never one in the code cache.
#include "../guest.h"

TEST {
    uint32_t environment[7];
    uint64_t instruction;
    __asm__ volatile("1: fld1; fnstenv %0; fldenv %0; fstp %%st(0); lea 1b(%%rip), %1"
                     : "=m"(environment), "=r"(instruction));
    // Some processors keep it only while an exception is pending.
    CHECK(environment[3] == (uint32_t)instruction || environment[3] == 0);
    OBSERVE(environment);
}
