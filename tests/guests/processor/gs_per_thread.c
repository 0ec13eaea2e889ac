// Each thread has a GS base of its own, and a new one inherits it.
#include "../guest.h"
#include <asm/prctl.h>

static uint64_t first = 1, second = 2;

static uint64_t through_gs(void) {
    uint64_t value;
    __asm__ volatile("mov %%gs:0, %0" : "=r"(value));
    return value;
}

int main(void) {
    OK(syscall(SYS_arch_prctl, ARCH_SET_GS, &first));
    join(THREAD(CHECK(through_gs() == 1); OK(syscall(SYS_arch_prctl, ARCH_SET_GS, &second)); CHECK(through_gs() == 2)));
    CHECK(through_gs() == 1);
}
