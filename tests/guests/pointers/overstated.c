// A buffer may claim more room than is mapped, if the data fits.
#include "../guest.h"

TEST {
    char *bytes = before_guard() - 5;
    int ends[2];
    OK(pipe(ends));
    put(ends[1], "fits");
    CHECK(read(ends[0], bytes, 1 << 30) == 4), puts(bytes);
    CHECK(read(file_with("file", "FITS"), bytes, 1L << 32) == 4), puts(bytes);
}
