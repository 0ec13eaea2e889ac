// A private mapping shows the file at an offset, and keeps its changes to itself.
#include "../guest.h"

TEST {
    int file = file_of_pages("file", 1);
    char byte;
    CHECK(pwrite(file, "second", 6, PAGE) == 6);
    char *memory = OK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, file, PAGE));
    OK(unlink("file"));
    CHECK(!strcmp(memory, "second"));
    memory[0] = 'S';
    CHECK(pread(file, &byte, 1, PAGE) == 1 && byte == 's');
}
