// Megabytes of random input replay.
#include "../guest.h"

TEST {
    size_t size = 3 << 20;
    char *bytes = malloc(size);
    int random = OK(open("/dev/urandom", O_RDONLY));
    for (size_t done = 0; done < size;) done += OK(read(random, bytes + done, size - done));
    observe(bytes, size);
}
