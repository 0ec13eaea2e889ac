// A number that named a file blocks once it names a pipe.
#include "../guest.h"

static int ends[2];

TEST {
    int number = file_with("file", "text");
    OK(pipe(ends));
    CHECK(gives(number, "text"));
    OK(dup2(ends[0], number));
    LATER(put(ends[1], "piped"));
    CHECK(gives(number, "piped"));
}
