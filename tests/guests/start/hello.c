// Every way of linking starts, prints and exits.
// build: -pie
// build: -no-pie -fno-pie
// build: -static
// build: -static-pie
// build: -O0
// build: -Wl,-z,now
// build: -Wl,-z,max-page-size=0x200000
// build: -Wl,-z,noseparate-code
// status: 3
#include "../guest.h"

int main(void) {
    puts("out");
    fputs("err\n", stderr);
    return 3;
}
