// The process has exactly the threads that the guest made.
#include "../guest.h"

int main(void) {
    CHECK(strstr(contents("/proc/self/status", NULL), "Threads:\t1\n"));
    THREAD(pause());
    CHECK(strstr(contents("/proc/self/status", NULL), "Threads:\t2\n"));
    CHECK(strstr(contents("/proc/self/status", NULL), "TracerPid:\t0\n"));
}
