// AddressSanitizer finds room for its shadow memory.
// build: -fsanitize=address
#include "../guest.h"

const char *__asan_default_options(void) { return "detect_leaks=0"; }

int main(void) {
    char *text = strdup("hello");
    puts(text);
    free(text);
}
