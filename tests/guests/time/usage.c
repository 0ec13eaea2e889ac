// Accounts of processor time replay.
#include "../guest.h"
#include <sys/resource.h>
#include <sys/times.h>

TEST {
    struct rusage usage[3];
    struct tms spent;
    OK(getrusage(RUSAGE_SELF, &usage[0]));
    OK(getrusage(RUSAGE_THREAD, &usage[1]));
    OK(getrusage(RUSAGE_CHILDREN, &usage[2]));
    OK(times(&spent));
    CHECK(usage[0].ru_maxrss > 0);
    OBSERVE(usage);
    OBSERVE(spent);
}
