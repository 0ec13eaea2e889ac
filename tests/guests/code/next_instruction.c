// A store into the very next instruction counts at once.
#include "../guest.h"

__asm__("template: incb 1f+1(%rip); 1: mov $0, %eax; ret; template_end:");
extern char template[], template_end[];

TEST {
    char *code = memcpy(pages(1, READ_WRITE | PROT_EXEC), template, template_end - template);
    for (int value = 1; value < 100; value++) CHECK(call(code) == value);
}
