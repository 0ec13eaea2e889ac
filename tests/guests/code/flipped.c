// Code is never writable and executable at once.
#include "../guest.h"

TEST {
    char *code = pages(1, PROT_NONE);
    for (int value = 0; value < 50; value++) {
        OK(mprotect(code, PAGE, READ_WRITE));
        emit_return(code, value);
        OK(mprotect(code, PAGE, PROT_READ | PROT_EXEC));
        CHECK(call(code) == value);
    }
    OK(mprotect(code, PAGE, PROT_READ));
    DIES(CHILD(call(code)), SIGSEGV);
}
