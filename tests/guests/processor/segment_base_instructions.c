// `rdfsbase` and `wrgsbase` agree with `arch_prctl`.
// build: -mfsgsbase
#include "../guest.h"
#include <asm/prctl.h>
#include <immintrin.h>

TEST {
    static uint64_t slot = 42;
    uint64_t base, value;
    OK(syscall(SYS_arch_prctl, ARCH_GET_FS, &base));
    CHECK(base == _readfsbase_u64() && base == (uintptr_t)pthread_self());
    _writegsbase_u64((uintptr_t)&slot);
    __asm__ volatile("mov %%gs:0, %0" : "=r"(value));
    OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
    CHECK(value == 42 && base == (uintptr_t)&slot && _readgsbase_u64() == base);
}
