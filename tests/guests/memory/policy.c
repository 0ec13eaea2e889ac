// The NUMA calls write modes, node masks and statuses.
#include "../guest.h"

TEST {
    char *page = memset(pages(1, READ_WRITE), 1, PAGE);
    struct { int mode, status; unsigned long nodes[17]; } answers;
    memset(&answers, 0x55, sizeof answers);
    SHOW(syscall(SYS_mbind, page, PAGE, 0, NULL, 0, 0));
    SHOW(syscall(SYS_get_mempolicy, &answers.mode, answers.nodes, 1025, NULL, 0));
    SHOW(syscall(SYS_move_pages, 0, 1, &page, NULL, &answers.status, 0));
    OBSERVE(answers);
}
