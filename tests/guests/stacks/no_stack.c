// Code that uses no stack runs, and makes system calls, with a null stack pointer.
#include "../guest.h"

TEST {
    long result;
    __asm__ volatile("mov %%rsp, %%rbx; xor %%esp, %%esp; mov $100000, %%edx\n"
                     "1: lea 2f(%%rip), %%rax; jmp *%%rax; 2: dec %%edx; jnz 1b\n"
                     "mov $39, %%eax; syscall; mov %%rbx, %%rsp"
                     : "=a"(result) : : "rbx", "rcx", "rdx", "r11", "cc");
    CHECK(result == getpid());
}
