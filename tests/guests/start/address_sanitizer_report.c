// AddressSanitizer reports a use after free.
// build: -fsanitize=address -O0 -w
// status: 1
// varies: addresses
#include "../guest.h"

const char *__asan_default_options(void) { return "detect_leaks=0:symbolize=0"; }

int main(void) {
    volatile char *bytes = malloc(8);
    free((void *)bytes);
    return bytes[0] & 0;
}
