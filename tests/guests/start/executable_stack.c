// A program that asks for an executable stack can run code there.
// build: -Wl,-z,execstack,--no-warn-execstack
#include "../guest.h"

int main(void) {
    char code[8];
    for (int value = 0; value < 5; value++) {
        emit_return(code, value);
        CHECK(call(code) == value);
    }
}
