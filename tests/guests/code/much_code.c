// A JIT appends thousands of functions, running each as it goes.
#include "../guest.h"

TEST {
    char *code = pages(32, READ_WRITE | PROT_EXEC);
    for (int i = 0; i < 4000; i++) {
        emit_return(code + i * 32, i);
        CHECK(call(code + i * 32) == i && call(code + i / 2 * 32) == i / 2);
    }
}
