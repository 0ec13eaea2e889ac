// A page beyond the end of a mapped file raises SIGBUS.
#include "../guest.h"

static volatile char *memory;

HANDLER(inspect) {
    CHECK(info->si_code == BUS_ADRERR && info->si_addr == memory + PAGE);
    _exit(0);
}

TEST {
    memory = OK(mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE, file_with("short", "abc"), 0));
    handle(SIGBUS, inspect, 0);
    CHECK(memory[2] == 'c' && memory[PAGE - 1] == 0);
    memory[PAGE];
    CHECK(false);
}
