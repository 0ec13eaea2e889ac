// Every signal that can be caught is, before `raise` returns.
// build: -pie
// build: -static
#include "../guest.h"

static volatile int last;
HANDLER(note) { CHECK(info->si_signo == number && info->si_pid == getpid()); last = number; }

TEST {
    for (int number = 1; number <= SIGRTMAX; number++) {
        if (number == SIGKILL || number == SIGSTOP || (number > SIGSYS && number < SIGRTMIN)) continue;
        handle(number, note, 0);
        raise(number);
        CHECK(last == number);
    }
}
