// Code in shared memory stores into its own next instruction, and runs on into private memory.
#include "../guest.h"

static const unsigned char patch_next[] = {0x40, 0x88, 0x3d, 1, 0, 0, 0}; // mov [rip + 1], dil

TEST {
    char *memory = pages(2, READ_WRITE | PROT_EXEC);
    OK(mmap(memory, PAGE, READ_WRITE | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    memcpy(memory, patch_next, sizeof patch_next);
    emit_return(memory + sizeof patch_next, 0);
    for (int value = 0; value < 50; value++) {
        CHECK(((int (*)(int))memory)(value) == value);
        emit_return(memory + PAGE - 3, value * 0x01010101);
        CHECK(call(memory + PAGE - 3) == value * 0x01010101);
    }
}
