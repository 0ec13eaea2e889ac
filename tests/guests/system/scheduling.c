// Scheduling settings read back, and the guest sees all of its processors.
#include "../guest.h"
#include <sys/resource.h>

TEST {
    cpu_set_t processors;
    struct sched_param parameters = {7};
    struct timespec slice;
    uint32_t attributes[14] = {}, place[2];
    OK(sched_getaffinity(0, sizeof processors, &processors));
    OK(sched_setaffinity(0, sizeof processors, &processors));
    OK(sched_getparam(0, &parameters));
    OK(sched_rr_get_interval(0, &slice));
    OK(syscall(SYS_sched_getattr, 0, attributes, sizeof attributes, 0));
    OK(syscall(SYS_getcpu, place, place + 1, NULL));
    printf("%d %d %d %d\n", CPU_COUNT(&processors), parameters.sched_priority, sched_getscheduler(0), getpriority(PRIO_PROCESS, 0));
    OBSERVE(slice), OBSERVE(attributes), OBSERVE(place);
    attributes[0] = 1;
    FAILS(syscall(SYS_sched_setattr, 0, attributes, 0), E2BIG);
    CHECK(attributes[0] >= 48);
}
