// The flags that programs toggle to learn whether the CPU has cpuid keep their values.
#include "../guest.h"
#include <x86intrin.h>

TEST {
    for (uint64_t flag = 1 << 18; flag <= 1 << 21; flag <<= 3) {
        uint64_t before = __readeflags();
        __writeeflags(before ^ flag);
        uint64_t after = __readeflags();
        __writeeflags(before);
        CHECK((before ^ after) & flag);
    }
}
