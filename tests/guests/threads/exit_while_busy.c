// One thread ends the process while others spin, sleep and read.
// status: 5
#include "../guest.h"

static int ends[2];

int main(void) {
    OK(pipe(ends));
    THREAD(for (;;) {});
    THREAD(gives(ends[0], ""));
    THREAD(sleep(100));
    join(LATER(exit(5)));
}
