// Limits read as they do natively, and can be lowered.
#include "../guest.h"
#include <sys/resource.h>

TEST {
    struct rlimit limit, old;
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        OK(syscall(SYS_getrlimit, resource, &limit));
        printf("%ld %ld\n", limit.rlim_cur, limit.rlim_max);
    }
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){50, 60}));
    OK(prlimit(0, RLIMIT_NOFILE, &(struct rlimit){40, 60}, &old));
    CHECK(old.rlim_cur == 50 && old.rlim_max == 60 && getdtablesize() == 40);
}
