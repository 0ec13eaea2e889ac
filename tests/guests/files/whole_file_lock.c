// `flock` waits for another thread to unlock.
#include "../guest.h"
#include <sys/file.h>

static int holder;

TEST {
    OK(flock(holder = file_with("file", ""), LOCK_EX));
    int waiter = OK(open("file", O_RDONLY));
    FAILS(flock(waiter, LOCK_SH | LOCK_NB), EWOULDBLOCK);
    LATER(close(holder));
    OK(flock(waiter, LOCK_SH));
}
