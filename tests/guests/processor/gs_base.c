// The guest can use GS, which the translator also needs.
#include "../guest.h"
#include <asm/prctl.h>

TEST {
    static uint64_t slots[4] = {10, 11, 12, 13};
    uint64_t base = 1, value;
    OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
    CHECK(base == 0);
    OK(syscall(SYS_arch_prctl, ARCH_SET_GS, slots));
    __asm__ volatile("mov %%gs:8, %0; addq $5, %%gs:(,%1,8)" : "=&r"(value) : "r"(3L) : "memory", "cc");
    CHECK(value == 11 && slots[3] == 18);
    OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
    CHECK(base == (uintptr_t)slots);
}
