// A loop keeps its counter in the page that it runs from.
#include "../guest.h"

__asm__("template: incl 1f(%rip); mov 1f(%rip), %eax; cmp $20000, %eax; jb template; ret; 1: .long 0; template_end:");
extern char template[], template_end[];

TEST {
    CHECK(call(memcpy(pages(1, READ_WRITE | PROT_EXEC), template, template_end - template)) == 20000);
}
