// A shared mapping and reads and writes of its file see each other.
#include "../guest.h"

TEST {
    int file = file_with("file", "before");
    char *memory = shared_pages(1, file);
    puts(memory);
    CHECK(pwrite(file, "AFT", 3, 0) == 3);
    puts(memory);
    memory[5] = '!';
    OK(msync(memory, PAGE, MS_SYNC));
    CHECK(gives(file, "AFTor!"));
}
