// No call finds a descriptor that the program did not open.
#include "../guest.h"
#include <sys/epoll.h>
#include <sys/file.h>

TEST {
    closefrom(3);
    int poller = OK(epoll_create1(0));
    for (int descriptor = 1000; descriptor < 1030; descriptor++) {
        struct stat status;
        FAILS(fstatat(descriptor, "", &status, AT_EMPTY_PATH), EBADF);
        FAILS(lseek(descriptor, 0, SEEK_CUR), EBADF);
        FAILS(ftruncate(descriptor, 0), EBADF);
        FAILS(flock(descriptor, LOCK_SH), EBADF);
        FAILS(shutdown(descriptor, SHUT_RDWR), EBADF);
        FAILS(send(descriptor, "x", 1, MSG_DONTWAIT), EBADF);
        FAILS(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, descriptor, 0), EBADF);
        FAILS(epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){EPOLLIN}), EBADF);
        OK(fstatat(descriptor, "/", &status, 0));
    }
}
