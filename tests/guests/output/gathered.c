// Gathered and binary output replays byte for byte.
#include "../guest.h"
#include <sys/uio.h>

TEST {
    static char bytes[200000];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = i * i >> 3;
    CHECK(writev(1, (struct iovec[]){{"a\0b", 3}, {NULL, 0}, {bytes, sizeof bytes}}, 3) == sizeof bytes + 3);
}
