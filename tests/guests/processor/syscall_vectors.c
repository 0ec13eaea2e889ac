// System calls keep every vector register.
// build: -mavx2
#include "../guest.h"

#define EACH(line) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" line "\n.endr\n"

TEST {
    static uint8_t before[512], after[512];
    struct timespec pause = {0, 2000000};
    for (int i = 0; i < 512; i++) before[i] = i * 7 + i / 256;
    long number = SYS_nanosleep;
    __asm__ volatile(EACH("vmovdqu 32*\\n(%1), %%ymm\\n") "syscall\n" EACH("vmovdqu %%ymm\\n, 32*\\n(%2)")
                     : "+a"(number)
                     : "r"(before), "r"(after), "D"(&pause), "S"(0)
                     : "rcx", "r11", "memory");
    CHECK(!memcmp(before, after, 512));
}
