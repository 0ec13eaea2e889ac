// The stack grows by megabytes at once, also when only the kernel touches it.
#include "../guest.h"

NOINLINE static void use_stack(int zeros) {
    char bytes[3 << 20];
    CHECK(read(zeros, bytes, 100) == 100 && bytes[99] == 0);
}

TEST {
    use_stack(OK(open("/dev/zero", O_RDONLY)));
}
