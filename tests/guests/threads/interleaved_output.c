// Output from several threads replays in the order in which it was written.
// varies: the order
#include "../guest.h"

static void say(const char *line) {
    for (int i = 0; i < 20; i++) put(1, line), sched_yield();
}

int main(void) {
    pthread_t second = THREAD(say("second\n")), third = THREAD(say("third\n"));
    say("first\n");
    join(second), join(third);
}
