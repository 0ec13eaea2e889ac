// `tee` and `splice` wait for data, and advance the guest's offsets.
#include "../guest.h"

static int first[2], second[2];

TEST {
    int file = file_with("file", "");
    off_t offset = 0;
    OK(pipe(first)), OK(pipe(second));
    LATER(put(first[1], "one "));
    CHECK(tee(first[0], second[1], 100, 0) == 4 && gives(second[0], "one "));
    LATER(put(second[1], "two"));
    CHECK(splice(second[0], NULL, file, &offset, 100, 0) == 3 && offset == 3);
    offset = 1;
    CHECK(splice(file, &offset, first[1], NULL, 100, 0) == 2 && offset == 3 && gives(first[0], "one wo"));
}
