// Vector and `rep` copies of memory that is changing replay with the same mixture.
#include "../guest.h"

TEST {
    char *memory = shared_pages(4, -1);
    static char copy[4 * PAGE];
    pid_t child = CHILD(for (char byte = 1; !((volatile char *)memory)[0]; byte++) memset(memory + 1, byte, 4 * PAGE - 1));
    for (size_t size = 16; size <= sizeof copy; size *= 2) {
        sleep_ms(1);
        observe(memcpy(copy, memory, size), size);
    }
    memory[0] = 1;
    EXITS(child, 0);
}
