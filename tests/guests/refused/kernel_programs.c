// Performance counters and BPF are refused.
// refused: perf events
// refused: bpf
#include "../guest.h"
#include "refused.h"

TEST {
    REFUSED(syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0), ENOSYS);
    REFUSED(syscall(SYS_bpf, -1, NULL, 0), ENOSYS);
}
