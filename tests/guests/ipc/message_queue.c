// A System V message comes with its type, and receiving waits for it.
#include "../guest.h"
#include <sys/msg.h>

struct message { long type; char text[8]; };
static int queue;

TEST {
    struct message received = {0, "......."};
    struct msqid_ds status;
    struct msginfo limits;
    queue = OK(msgget(IPC_PRIVATE, 0600));
    FAILS(msgrcv(queue, &received, 8, 0, IPC_NOWAIT), ENOMSG);
    LATER(OK(msgsnd(queue, &(struct message){5, "abc"}, 3, 0)));
    CHECK(msgrcv(queue, &received, 8, 0, 0) == 3);
    OK(msgctl(queue, IPC_STAT, &status));
    OK(msgctl(0, IPC_INFO, (void *)&limits));
    OK(msgctl(queue, IPC_RMID, NULL));
    // The kernel names the thread if it was already waiting, and otherwise its process.
    int is_receiver = status.msg_lrpid == getpid() || status.msg_lrpid == gettid();
    printf("%ld %s %d %d\n", received.type, received.text, is_receiver, limits.msgmax);
    OBSERVE(status);
}
