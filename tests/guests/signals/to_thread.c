// A signal for one thread runs there, whether it spins or sleeps.
#include "../guest.h"

static __thread volatile bool signalled;
HANDLER(note) { signalled = true; }

TEST {
    handle(SIGUSR1, note, 0);
    pthread_t spinner = THREAD(while (!signalled) {}), sleeper = THREAD(while (!signalled) usleep(100000));
    sleep_ms(2);
    pthread_kill(spinner, SIGUSR1), pthread_kill(sleeper, SIGUSR1);
    join(spinner), join(sleeper);
    CHECK(!signalled);
}
