// Hints, fixed addresses and MAP_32BIT are honoured.
#include "../guest.h"

TEST {
    char *hint = (char *)0x123400000000;
    CHECK(mmap(hint, PAGE, READ_WRITE, ANONYMOUS, -1, 0) == hint);
    CHECK(OK(mmap(hint, PAGE, READ_WRITE, ANONYMOUS, -1, 0)) != hint);
    CHECK((uintptr_t)OK(mmap(NULL, PAGE, READ_WRITE, ANONYMOUS | MAP_32BIT, -1, 0)) < 1L << 31);
    char *go_arena = (char *)0xc000000000;
    CHECK(mmap(go_arena, 64 << 20, PROT_NONE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == go_arena);
}
