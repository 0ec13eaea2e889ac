// Modes, times and sizes that are set read back.
#include "../guest.h"

TEST {
    int file = file_with("file", "text");
    struct stat status;
    OK(fchmod(file, 0640));
    OK(fchown(file, getuid(), -1));
    OK(truncate("file", 100));
    SHOW(fallocate(file, FALLOC_FL_KEEP_SIZE, 0, PAGE));
    OK(utimensat(AT_FDCWD, "file", (struct timespec[]){{1, 2}, {3, 4}}, 0));
    OK(fdatasync(file));
    OK(fstat(file, &status));
    printf("%o %ld %ld %o\n", status.st_mode, status.st_size, status.st_mtime, umask(0));
}
