// Indirect calls to targets that share their low address bits all arrive.
#include "../guest.h"

TEST {
    char *code = pages(16 * 16, READ_WRITE);
    for (int i = 0; i < 16; i++) emit_return(code + (i << 16), i);
    OK(mprotect(code, 16 << 16, PROT_READ | PROT_EXEC));
    for (int i = 0; i < 2000; i++) CHECK(call(code + (i * 7 % 16 << 16)) == i * 7 % 16);
}
