// Random bytes replay.
// varies: the bytes
#include "../guest.h"
#include <sys/random.h>

TEST {
    uint64_t numbers[2];
    CHECK(getrandom(numbers, sizeof numbers, 0) == sizeof numbers);
    printf("%lx %lx %x\n", numbers[0], numbers[1], arc4random());
}
