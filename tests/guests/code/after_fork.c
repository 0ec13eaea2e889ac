// A child's changes to code do not reach its parent.
#include "../guest.h"

TEST {
    char *code = pages(1, READ_WRITE | PROT_EXEC);
    emit_return(code, 1);
    CHECK(call(code) == 1);
    EXITS(CHILD(emit_return(code, 2); _exit(call(code))), 2);
    CHECK(call(code) == 1);
}
