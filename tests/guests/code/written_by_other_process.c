// Code in shared memory is replaced by another process.
#include "../guest.h"

TEST {
    char *code = shared_pages(1, -1);
    OK(mprotect(code, PAGE, READ_WRITE | PROT_EXEC));
    for (int value = 0; value < 3; value++) {
        EXITS(CHILD(emit_return(code, value)), 0);
        CHECK(call(code) == value);
    }
}
