// The little of a C library that the samples need, so that their traces hold our own code alone.
#include <sys/syscall.h>

typedef unsigned long word;

static long call(long number, long first, long second, long third, long fourth, long fifth) {
    register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static void show(const char *name, word value) {
    char line[64], *end = line;
    while (*name) *end++ = *name++;
    *end++ = ' ';
    for (int shift = 60; shift >= 0; shift -= 4) *end++ = "0123456789abcdef"[value >> shift & 15];
    *end++ = '\n';
    call(SYS_write, 1, (long)line, end - line, 0, 0);
}

static word mix(word digest, word value) { return (digest ^ value) * 0x100000001b3 + (digest >> 29); }

int main(void);

__attribute__((force_align_arg_pointer)) void _start(void) { call(SYS_exit_group, main(), 0, 0, 0, 0); }
