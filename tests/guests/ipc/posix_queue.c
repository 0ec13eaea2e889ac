// A POSIX queue blocks its receiver when empty, and its sender when full.
#include "../guest.h"
#include <mqueue.h>

static mqd_t queue;

TEST {
    static char name[32], bytes[16];
    struct mq_attr attributes = {.mq_maxmsg = 1, .mq_msgsize = 16}, now;
    unsigned priority;
    sprintf(name, "/guest-%d", getpid());
    queue = OK(mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &attributes));
    OK(mq_unlink(name));
    LATER(OK(mq_send(queue, "first", 6, 3)));
    CHECK(mq_receive(queue, bytes, 16, &priority) == 6 && priority == 3 && !strcmp(bytes, "first"));
    OK(mq_send(queue, "second", 7, 0));
    LATER(OK(mq_receive(queue, bytes, 16, NULL)));
    OK(mq_send(queue, "third", 6, 0));
    CHECK(mq_getattr(queue, &now) == 0 && now.mq_curmsgs == 1);
}
