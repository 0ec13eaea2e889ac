// An event counter blocks its reader at zero, and its writer at the top.
#include "../guest.h"
#include <sys/eventfd.h>

static int counter;

TEST {
    static eventfd_t value;
    counter = OK(eventfd(0, 0));
    LATER(eventfd_write(counter, 5));
    CHECK(eventfd_read(counter, &value) == 0 && value == 5);
    OK(eventfd_write(counter, UINT64_MAX - 1));
    LATER(eventfd_read(counter, &value));
    OK(eventfd_write(counter, 1));
}
