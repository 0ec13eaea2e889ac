// Locked instructions stay atomic between processes, and each result replays.
#include "../guest.h"

static void add(long *totals) {
    long sum = 0;
    for (int i = 0; i < 5000; i++) {
        sum += __atomic_fetch_add(&totals[0], 1, __ATOMIC_SEQ_CST);
        for (long old = totals[1]; !__atomic_compare_exchange_n(&totals[1], &old, old + 1, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);) {}
        __atomic_fetch_add(&totals[2], 1, __ATOMIC_SEQ_CST);
    }
    OBSERVE(sum);
}

TEST {
    long *totals = (long *)shared_pages(1, -1);
    pid_t child = CHILD(add(totals));
    add(totals);
    EXITS(child, 0);
    CHECK(totals[0] == 10000 && totals[1] == 10000 && totals[2] == 10000);
}
