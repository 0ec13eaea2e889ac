// Once a file is unmapped and closed, nothing holds its lock.
#include "../guest.h"
#include <sys/file.h>

TEST {
    int file = file_of_pages("file", 1);
    OK(flock(file, LOCK_EX));
    OK(munmap(OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0)), PAGE));
    close(file);
    OK(flock(OK(open("file", O_RDWR)), LOCK_EX | LOCK_NB));
}
