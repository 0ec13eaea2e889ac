// A write to the guest's own memory through /proc is replayed, or else refused.
#include "../guest.h"

TEST {
    static volatile char target = 1;
    int memory = open("/proc/self/mem", O_RDWR);
    bool written = pwrite(memory, "\2", 1, (uintptr_t)&target) == 1;
    CHECK(target == 1 + written && (written || is_recorded()));
}
