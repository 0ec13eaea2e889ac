// A handler turns a fault into an exception.
// build: -fnon-call-exceptions
#include "../guest.h"

HANDLER(translate) { throw number; }

int main() {
    handle(SIGSEGV, translate, SA_NODEFER);
    for (int i = 0; i < 3; i++) {
        try {
            *(volatile char *)before_guard() = 1;
        } catch (int number) {
            printf("%d\n", number);
        }
    }
}
