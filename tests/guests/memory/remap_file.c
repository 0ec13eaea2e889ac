// Growing a file's mapping brings in more of the file.
#include "../guest.h"

TEST {
    int file = file_of_pages("file", 3);
    CHECK(pwrite(file, "far", 3, 2 * PAGE) == 3);
    char *memory = OK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, file, 0));
    memory[0] = 1;
    close(file);
    memory = OK(mremap(memory, PAGE, 3 * PAGE, MREMAP_MAYMOVE));
    CHECK(memory[0] == 1 && !strcmp(memory + 2 * PAGE, "far"));
}
