// The program patches one of its own functions, which others call directly.
// build: -pie
// build: -static
#include "../guest.h"

__asm__(".balign 8; patchable: mov $1, %eax; ret");
int patchable(void);

TEST {
    for (int value = 1; value < 5; value++) {
        for (int i = 0; i < 100; i++) CHECK(patchable() == value);
        OK(mprotect((void *)((uintptr_t)patchable & -PAGE), PAGE, READ_WRITE | PROT_EXEC));
        emit_return((char *)patchable, value + 1);
    }
}
