// Code far from the program, low and high, reaches its data by rip-relative operands.
#include "../guest.h"

__asm__("template: lea 1f(%rip), %rdx; mov 1f(%rip), %r11d; addl 1f(%rip), %r11d; mov (%rdx), %eax\n"
        "add %r11d, %eax; ret; 1: .long 14; template_end:");
extern char template[], template_end[];

TEST {
    uintptr_t places[] = {0x20000, 0xfffff000, 0x234500000000};
    for (int i = 0; i < COUNT(places); i++) {
        char *code = OK(mmap((void *)places[i], PAGE, READ_WRITE | PROT_EXEC, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
        CHECK(call(memcpy(code, template, template_end - template)) == 42);
    }
}
