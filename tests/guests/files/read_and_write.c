// Short reads write only as much as they return.
#include "../guest.h"

TEST {
    int file = file_with("file", "hello");
    char bytes[] = "..........";
    CHECK(read(file, bytes, 10) == 5 && read(file, bytes, 10) == 0 && pread(file, bytes + 6, 3, 3) == 2);
    CHECK(pwrite(file, "J", 1, 0) == 1 && lseek(file, 0, SEEK_END) == 5);
    puts(bytes), puts(contents("file", NULL));
}
