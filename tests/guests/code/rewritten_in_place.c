// Code in a writable page is replaced between calls.
#include "../guest.h"

TEST {
    char *code = pages(1, READ_WRITE | PROT_EXEC);
    for (int value = 0; value < 200; value++) {
        emit_return(code, value);
        CHECK(call(code) == value);
    }
}
