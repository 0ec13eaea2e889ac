// FUTEX_WAKE_OP changes the second word.
#include "../guest.h"
#include <linux/futex.h>

TEST {
    int first = 0, second = 5;
    OK(syscall(SYS_futex, &first, FUTEX_WAKE_OP_PRIVATE, 1, 1L, &second, FUTEX_OP(FUTEX_OP_ADD, 3, FUTEX_OP_CMP_EQ, 5)));
    CHECK(second == 8);
    int set_bit = FUTEX_OP((FUTEX_OP_OR | FUTEX_OP_OPARG_SHIFT), 4, FUTEX_OP_CMP_LT, 0);
    OK(syscall(SYS_futex, &first, FUTEX_WAKE_OP_PRIVATE, 1, 1L, &second, set_bit));
    CHECK(second == 24);
}
