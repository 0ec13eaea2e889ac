// Shared memory serves as the buffer of system calls, and output from it replays.
#include "../guest.h"

TEST {
    char *memory = shared_pages(1, -1);
    int ends[2];
    OK(pipe(ends));
    EXITS(CHILD(strcpy(memory, "from the child\n")), 0);
    CHECK(write(1, memory, 15) == 15);
    put(ends[1], "piped");
    CHECK(read(ends[0], memory + 100, 50) == 5 && !strcmp(memory + 100, "piped"));
    EXITS(CHILD(CHECK(!strcmp(memory + 100, "piped"))), 0);
}
