// The leak check stops the program's own threads with ptrace, and finds the leak.
// build: -fsanitize=address -O0
// status: 23
// varies: addresses
#include "../guest.h"

const char *__asan_default_options(void) { return "symbolize=0:exitcode=23"; }

static void *idle(void *unused) {
    for (;;) pause();
}

int main(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, idle, NULL) == 0);
    for (int i = 0; i < 10; i++) CHECK(malloc(100) != NULL);
}
