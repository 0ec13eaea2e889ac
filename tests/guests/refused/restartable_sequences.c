// The C library does without rseq.
#include "../guest.h"
#include <sys/rseq.h>

TEST {
    CHECK(!is_recorded() || __rseq_size == 0);
    OK(sched_getcpu());
}
