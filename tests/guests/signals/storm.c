// No queued signal from another process is lost, while the receiver makes system calls.
#include "../guest.h"

TEST {
    pid_t parent = getpid();
    handle(SIGRTMIN, count_signal, SA_RESTART);
    pid_t child = CHILD(for (int i = 0; i < 200; i++) OK(sigqueue(parent, SIGRTMIN, (union sigval){i})));
    while (signals_counted < 200) {
        CHECK(getpid() == parent);
        for (volatile int i = 0; i < 20000; i++) {}
    }
    EXITS(child, 0);
}
