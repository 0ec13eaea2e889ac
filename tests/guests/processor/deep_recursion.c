// Calls nest far deeper than any return predictor, and the main stack grows to hold them.
// build: -O0
#include "../guest.h"

static long depth(long levels) { return levels ? depth(levels - 1) + 1 : 0; }

TEST {
    for (int i = 0; i < 3; i++) CHECK(depth(100000) == 100000);
}
