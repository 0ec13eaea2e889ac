// A function patches the code to which it is about to return.
#include "../guest.h"

__asm__("template: push %rax; call *%rdi; pop %rax; template_value: mov $0, %eax; ret; template_end:");
extern char template[], template_value[], template_end[];
static char *code;
static void patch(void) { code[template_value - template + 1]++; }

TEST {
    code = memcpy(pages(1, READ_WRITE | PROT_EXEC), template, template_end - template);
    for (int value = 1; value < 20; value++) CHECK(((int (*)(void (*)(void)))code)(patch) == value);
}
