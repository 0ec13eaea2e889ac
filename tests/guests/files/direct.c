// A direct read may write past its result, to the end of the block.
#include "../guest.h"

TEST {
    char *block = memset(pages(1, READ_WRITE), 'x', PAGE);
    int file = file_with("file", "short");
    OK(fsync(file));
    SHOW(fcntl(file, F_SETFL, O_DIRECT));
    CHECK(read(file, block, PAGE) == 5);
    observe(block, PAGE);
}
