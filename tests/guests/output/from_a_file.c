// Output that never passes through the guest's memory replays too.
#include "../guest.h"
#include <sys/sendfile.h>

TEST {
    int file = file_with("file", "from a file\n"), ends[2];
    CHECK(sendfile(1, file, NULL, 100) == 12);
    CHECK(copy_file_range(file, &(off_t){5}, 1, NULL, 100, 0) == 7 || errno == EXDEV);
    OK(pipe(ends));
    put(ends[1], "from a pipe\n");
    CHECK(splice(ends[0], NULL, 1, NULL, 100, 0) == 12);
}
