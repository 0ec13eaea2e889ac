// Locked instructions lose no update.
// build: -mcx16
#include "../guest.h"

static long total;
static unsigned __int128 wide;

static void add(void) {
    for (int i = 0; i < 50000; i++) {
        __atomic_fetch_add(&total, 1, __ATOMIC_RELAXED);
        __sync_fetch_and_add(&wide, (unsigned __int128)1 << 63);
    }
}

int main(void) {
    pthread_t other = THREAD(add());
    add();
    join(other);
    CHECK(total == 100000 && wide >> 63 == 100000);
}
