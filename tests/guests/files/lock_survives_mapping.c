// Mapping a locked file does not release the lock, as closing any copy of its descriptor would.
#include "../guest.h"

TEST {
    int file = file_of_pages("file", 1);
    OK(fcntl(file, F_SETLK, &(struct flock){F_WRLCK}));
    OK(munmap(OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0)), PAGE));
    OK(munmap(shared_pages(1, file), PAGE));
    sleep_ms(20);
    EXITS(CHILD(FAILS(fcntl(file, F_SETLK, &(struct flock){F_WRLCK}), EAGAIN)), 0);
}
