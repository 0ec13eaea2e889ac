// /proc/self/auxv and PR_GET_AUXV match the vector on the stack.
#include "../guest.h"
#include <sys/prctl.h>

#define GET_AUXV 0x41555856

int main(void) {
    char **end = environ, copy[1024];
    size_t length;
    while (*end++) {}
    char *file = contents("/proc/self/auxv", &length);
    CHECK(length > 100 && !memcmp(file, end, length));
    if (SHOW(prctl(GET_AUXV, copy, sizeof copy, 0, 0)) > 0) CHECK(!memcmp(copy, end, length));
}
