// A mapping shrinks, grows in place and moves, keeping its contents.
#include "../guest.h"

TEST {
    char *memory = pages(4, READ_WRITE), *target = pages(8, PROT_NONE);
    memset(memory, 7, 4 * PAGE);
    FAILS(mremap(memory, PAGE, 2 * PAGE, 0), ENOMEM);
    CHECK(mremap(memory, 4 * PAGE, PAGE, 0) == memory && mremap(memory, PAGE, 2 * PAGE, 0) == memory);
    CHECK(memory[0] == 7 && memory[PAGE] == 0);
    memory = OK(mremap(memory, 2 * PAGE, 500 * PAGE, MREMAP_MAYMOVE));
    CHECK(memory[0] == 7 && memory[499 * PAGE] == 0);
    CHECK(mremap(memory, 500 * PAGE, 8 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target && target[0] == 7);
    FAILS(mremap(memory, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);
}
