// Opening a FIFO waits for the other end, by each call that opens.
#include "../guest.h"
#include <linux/openat2.h>

TEST {
    OK(mkfifo("fifo", 0600));
    for (int way = 0; way < 3; way++) {
        pthread_t writer = LATER(int end = OK(creat("fifo", 0600)); put(end, "hello"); close(end));
        int end = OK(way == 0   ? syscall(SYS_open, "fifo", O_RDONLY)
                     : way == 1 ? openat(AT_FDCWD, "fifo", O_RDONLY)
                                : syscall(SYS_openat2, AT_FDCWD, "fifo", &(struct open_how){}, sizeof(struct open_how)));
        CHECK(gives(end, "hello"));
        join(writer);
        close(end);
    }
}
