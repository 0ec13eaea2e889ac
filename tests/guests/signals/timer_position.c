// Timer signals arrive at the same instruction, with the same registers, in a replay.
// build: -O2
// build: -O0
// varies: the positions
#include "../guest.h"

static volatile unsigned long rounds;
static greg_t seen[10][3];

HANDLER(note) {
    if (signals_counted == COUNT(seen)) return;
    greg_t *row = seen[signals_counted++];
    row[0] = REGISTER(RIP), row[1] = REGISTER(RAX), row[2] = rounds;
}

NOINLINE static unsigned long step(unsigned long value) { return value % 2 ? value * 3 + 1 : value / 2; }

TEST {
    handle(SIGALRM, note, 0);
    alarm_every_us(700);
    for (unsigned long value = 27; signals_counted < COUNT(seen); rounds++) value = step(value) + rounds;
    for (int i = 0; i < COUNT(seen); i++) printf("%llx %llx %lld\n", seen[i][0], seen[i][1], seen[i][2]);
}
