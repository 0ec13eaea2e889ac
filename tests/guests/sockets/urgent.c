// Urgent data is read out of band, and leaves a mark.
#include "../guest.h"

TEST {
    int ends[2], at_mark = -1;
    char byte = 0;
    tcp_pair(ends);
    CHECK(send(ends[0], "ab!", 3, MSG_OOB) == 3 && poll(&(struct pollfd){ends[1], POLLPRI}, 1, -1) == 1);
    CHECK(recv(ends[1], &byte, 1, MSG_OOB) == 1 && byte == '!' && gives(ends[1], "ab"));
    CHECK(ioctl(ends[1], SIOCATMARK, &at_mark) == 0 && at_mark == 1);
}
