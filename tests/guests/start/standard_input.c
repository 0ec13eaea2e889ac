// Standard input is the one that the recorder was given.
#include "../guest.h"

TEST {
    struct stat input, null;
    OK(fstat(0, &input));
    OK(stat("/dev/null", &null));
    CHECK(input.st_rdev == null.st_rdev && getchar() == EOF);
}
