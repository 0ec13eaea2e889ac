// The tail of the last file page and a large bss start as zeros.
// build: -pie
// build: -static
#include "../guest.h"

static volatile char initialised[100] = {1};
static volatile char zeroed[5 << 20];

int main(void) {
    CHECK(initialised[0] == 1);
    for (size_t i = 0; i < sizeof zeroed; i += i < 2 * PAGE ? 1 : PAGE) CHECK(zeroed[i] == 0);
    zeroed[sizeof zeroed - 1] = 1;
}
