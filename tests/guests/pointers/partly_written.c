// A call that faults half-way has still written the first half.
#include "../guest.h"

TEST {
    char *bytes = before_guard() - 64;
    int ends[2], file = file_of_pages("file", 1);
    OK(pipe(ends));
    CHECK(write(ends[1], memset(malloc(200), 'p', 200), 200) == 200);
    read(ends[0], bytes, 200);
    observe(bytes, 64);
    FAILS(syscall(SYS_fstat, file, bytes), EFAULT);
    observe(bytes, 64);
    read(file, bytes, 200);
    observe(bytes, 64);
}
