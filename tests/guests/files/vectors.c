// Scattered reads fill their buffers in order, empty ones included.
#include "../guest.h"
#include <sys/uio.h>

TEST {
    int file = file_with("file", "");
    char bytes[] = "............";
    struct iovec out[] = {{"ab", 2}, {NULL, 0}, {"cdef", 4}}, in[] = {{bytes + 8, 2}, {NULL, 0}, {bytes, 7}};
    CHECK(writev(file, out, 3) == 6 && pwritev(file, out, 1, 6) == 2 && pwritev2(file, out, 1, 0, RWF_APPEND) == 2);
    CHECK(readv(file, in, 3) == 4), puts(bytes);
    CHECK(preadv(file, in, 3, 3) == 7), puts(bytes);
    CHECK(preadv2(file, in, 3, 0, 0) == 9), puts(bytes);
}
