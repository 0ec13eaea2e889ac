// A page that truncation takes away raises SIGBUS, and comes back empty.
#include "../guest.h"

static int file;
HANDLER(regrow) { signals_counted++; OK(ftruncate(file, 2 * PAGE)); }

TEST {
    volatile char *memory = shared_pages(2, file = file_of_pages("file", 2));
    handle(SIGBUS, regrow, 0);
    memory[PAGE] = 1;
    OK(ftruncate(file, PAGE));
    CHECK(memory[PAGE] == 0 && signals_counted == 1);
}
