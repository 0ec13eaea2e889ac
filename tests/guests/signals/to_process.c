// A signal for the process goes to the one thread that does not block it.
#include "../guest.h"

static volatile pid_t receiver;
HANDLER(note) { receiver = gettid(); }

TEST {
    handle(SIGUSR1, note, 0);
    mask(SIG_BLOCK, SIGUSR1);
    kill(getpid(), SIGUSR1);
    join(THREAD(mask(SIG_UNBLOCK, SIGUSR1); CHECK(receiver == gettid())));
}
