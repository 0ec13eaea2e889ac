// Processor state that the virtual processor lacks is refused.
// refused: modify_ldt
#include "../guest.h"
#include "refused.h"

TEST {
    REFUSED(syscall(SYS_pkey_alloc, -1, -1), ENOSPC);
    REFUSED((int)syscall(SYS_modify_ldt, 1, NULL, 0) < 0 ? -1 : 0, ENOSYS);
}
