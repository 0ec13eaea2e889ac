// The program's code is read-only, and reads as it was built.
// status: 139
#include "../guest.h"

__asm__("known: mov $1, %eax; ret");
extern char known[];

TEST {
    CHECK(call(known) == 1 && !memcmp(known, "\xb8\x01\0\0\0\xc3", 6));
    *(volatile char *)known = 0;
}
