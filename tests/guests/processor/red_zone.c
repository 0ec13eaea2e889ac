// Nothing touches the 128 bytes below the stack pointer: not jumps, system calls or signals.
#include "../guest.h"

__asm__("keeps_red_zone:\n"
        "mov $-16, %rdx; 1: mov %rdx, (%rsp,%rdx,8); inc %rdx; jnz 1b\n"
        "mov $39, %eax; syscall; rdtsc\n"
        "2: lea 3f(%rip), %rax; jmp *%rax; 3: cmpl $3, (%rdi); jl 2b\n"
        "xor %eax, %eax\n"
        "mov $-16, %rdx; 4: cmp %rdx, (%rsp,%rdx,8); jne 5f; inc %rdx; jnz 4b\n"
        "inc %eax; 5: ret");
bool keeps_red_zone(volatile int *signals);

TEST {
    handle(SIGALRM, count_signal, 0);
    alarm_every_us(1000);
    CHECK(keeps_red_zone(&signals_counted));
}
