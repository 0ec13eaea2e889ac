// The address that is cleared at a thread's exit is the guest's.
#include "../guest.h"
#include <sys/prctl.h>

TEST {
    static int word;
    int *address = NULL;
    CHECK(syscall(SYS_set_tid_address, &word) == gettid());
    if (SHOW(prctl(PR_GET_TID_ADDRESS, &address)) == 0) CHECK(address == &word);
}
