// A thread leaves its loop once another patches the jump.
#include "../guest.h"

static volatile char *code;

TEST {
    code = pages(1, READ_WRITE | PROT_EXEC);
    code[0] = 0xeb, code[1] = -2;
    emit_return((char *)code + 2, 7);
    LATER(code[1] = 0);
    CHECK(call((void *)code) == 7);
}
