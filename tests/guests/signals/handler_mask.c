// A handler runs with its own signal and `sa_mask` blocked, and they arrive after it.
#include "../guest.h"

static void second(int number) { puts("second"); }

static void first(int number) {
    CHECK(is_blocked(SIGUSR1) && is_blocked(SIGUSR2));
    raise(SIGUSR2);
    puts("first");
}

TEST {
    struct sigaction action = {.sa_handler = first};
    sigaddset(&action.sa_mask, SIGUSR2);
    OK(sigaction(SIGUSR1, &action, NULL));
    signal(SIGUSR2, second);
    raise(SIGUSR1);
    CHECK(!is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
}
