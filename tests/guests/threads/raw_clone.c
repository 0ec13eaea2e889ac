// A bare `clone` stores the new id for both sides, and clears it at exit.
#include "../guest.h"
#include <linux/futex.h>

static volatile pid_t for_parent, for_child = -1, seen;
static int body(void *unused) { return seen = for_child, 0; }

TEST {
    int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID;
    pid_t id = OK(clone(body, pages(4, READ_WRITE) + 4 * PAGE, flags, NULL, &for_parent, NULL, &for_child));
    for (pid_t value; (value = for_child);) syscall(SYS_futex, &for_child, FUTEX_WAIT, value, NULL);
    CHECK(for_parent == id && seen == id);
}
