// The break grows and shrinks, and what comes back is zero.
// build: -pie
// build: -static
#include "../guest.h"

int main(void) {
    char *start = OK(sbrk(0)), *page = (char *)((uintptr_t)start + PAGE & -PAGE);
    OK(brk(start + (1 << 20)));
    memset(start, 1, 1 << 20);
    OK(brk(start));
    OK(brk(page + 10));
    CHECK(*(volatile char *)page == 0 && sbrk(0) == page + 10);
    CHECK(syscall(SYS_brk, 1L << 60) == (long)page + 10 && syscall(SYS_brk, 1) == (long)page + 10);
}
