// Options of the process start as they do natively, and read back.
#include "../guest.h"
#include <sys/prctl.h>

TEST {
    int counter_mode = 0;
    printf("%d %d %d\n", prctl(PR_GET_DUMPABLE), prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), prctl(PR_GET_SECCOMP));
    CHECK(prctl(PR_GET_TSC, &counter_mode) == 0 && counter_mode == PR_TSC_ENABLE);
    CHECK(prctl(PR_SET_TIMERSLACK, 1234) == 0 && prctl(PR_GET_TIMERSLACK) == 1234);
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_GET_DUMPABLE) == 0);
    FAILS(prctl(PR_GET_ENDIAN, &counter_mode), EINVAL);
    puts(OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file_with("file", "text"), 0)));
}
