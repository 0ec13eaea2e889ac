// Only the forking thread lives on in a child, which can start threads of its own.
#include "../guest.h"

static volatile long progress;

TEST {
    THREAD(for (;;) progress++);
    THREAD(for (;;) pause());
    while (!progress) sleep_ms(1);
    EXITS(CHILD(long seen = progress; join(THREAD(sleep_ms(2))); CHECK(progress == seen)), 0);
}
