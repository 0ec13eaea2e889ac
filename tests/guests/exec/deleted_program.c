// A program that is deleted as soon as it has run still replays.
#include "../guest.h"

TEST {
    CHECK(system("cp /bin/echo copy && ./copy first && rm copy && cp /bin/true copy && ./copy second && rm copy") == 0);
}
