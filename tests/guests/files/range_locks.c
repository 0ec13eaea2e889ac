// A range lock is described to others, who can wait for it.
#include "../guest.h"

static int holder;

TEST {
    OK(fcntl(holder = file_with("file", ""), F_OFD_SETLK, &(struct flock){F_WRLCK, SEEK_SET, 10, 5}));
    int waiter = OK(open("file", O_RDWR));
    struct flock first = {F_RDLCK}, second = {F_WRLCK};
    OK(fcntl(waiter, F_GETLK, &first));
    OK(fcntl(waiter, F_OFD_GETLK, &second));
    CHECK(first.l_type == F_WRLCK && first.l_start == 10 && second.l_len == 5);
    LATER(close(holder));
    OK(fcntl(waiter, F_SETLKW, &(struct flock){F_WRLCK}));
}
