// A read of a terminal waits for a whole line.
#include "../guest.h"

static int ends[2];

TEST {
    terminal_pair(ends);
    LATER(put(ends[0], "typo\177\177"); sleep_ms(2); put(ends[0], "ped\n"));
    CHECK(gives(ends[1], "typed\n"));
}
