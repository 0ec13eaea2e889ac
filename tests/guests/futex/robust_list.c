// The robust list that the C library registered can be read back.
#include "../guest.h"
#include <linux/futex.h>

TEST {
    struct robust_list_head *head = NULL;
    size_t size = 0;
    OK(syscall(SYS_get_robust_list, 0, &head, &size));
    CHECK(size == sizeof *head && head->list.next == &head->list);
    FAILS(syscall(SYS_set_robust_list, head, 1), EINVAL);
}
