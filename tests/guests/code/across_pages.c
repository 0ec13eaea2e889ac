// An instruction that spans two pages is changed in the second.
#include "../guest.h"

TEST {
    char *code = pages(2, READ_WRITE | PROT_EXEC) + PAGE - 2;
    emit_return(code, 0);
    for (int value = 0; value < 10; value++) {
        ((volatile char *)code)[2] = value;
        CHECK(call(code) == value << 8);
    }
}
