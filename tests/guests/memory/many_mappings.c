// Hundreds of mappings are split and joined.
#include "../guest.h"

TEST {
    char *memory = pages(400, READ_WRITE);
    for (int i = 0; i < 400; i += 2) memory[i * PAGE] = i, OK(mprotect(memory + i * PAGE, PAGE, PROT_READ));
    OK(mprotect(memory, 400 * PAGE, READ_WRITE));
    for (int i = 0; i < 400; i += 2) CHECK(memory[i * PAGE]++ == (char)i);
}
