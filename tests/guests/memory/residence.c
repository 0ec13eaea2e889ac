// Locked pages are resident, and `mincore` says so.
#include "../guest.h"

TEST {
    char *memory = pages(3, READ_WRITE);
    unsigned char resident[4] = {9, 9, 9, 9};
    OK(mlock(memory, PAGE));
    OK(mlock2(memory + PAGE, PAGE, MLOCK_ONFAULT));
    OK(mincore(memory, 3 * PAGE, resident));
    CHECK(resident[0] & 1 && resident[2] != 9 && resident[3] == 9);
    OK(munlock(memory, 2 * PAGE));
    OK(munlockall());
    OBSERVE(resident);
}
