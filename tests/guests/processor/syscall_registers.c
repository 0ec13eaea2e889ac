// A system call leaves the return address in rcx and the flags in r11, and keeps the carry flag.
#include "../guest.h"

TEST {
    uint64_t number = SYS_getppid, rcx, r11, after;
    bool carry;
    __asm__ volatile("stc; syscall; 1: mov %%r11, %2; lea 1b(%%rip), %3"
                     : "+a"(number), "=c"(rcx), "=r"(r11), "=r"(after), "=@ccc"(carry)
                     :
                     : "r11");
    CHECK(rcx == after && carry && (r11 & 0x203) == 0x203);
}
