// A mapping that is larger than its file becomes usable as the file grows.
#include "../guest.h"

TEST {
    int file = file_with("file", "");
    char *memory = shared_pages(4, file);
    CHECK(pwrite(file, "late", 4, 3 * PAGE) == 4);
    CHECK(!strcmp(memory + 3 * PAGE, "late") && memory[0] == 0);
}
