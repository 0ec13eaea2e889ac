// A read replaces code that has already run.
#include "../guest.h"

TEST {
    char *code = pages(1, READ_WRITE | PROT_EXEC), fresh[6];
    int ends[2];
    OK(pipe(ends));
    for (int value = 0; value < 3; value++) {
        emit_return(fresh, value);
        CHECK(write(ends[1], fresh, 6) == 6 && read(ends[0], code, 6) == 6 && call(code) == value);
    }
}
