// Busy threads that compete for work each get some, which they would not in a fixed order of turns.
#include "../guest.h"

enum { WORKERS = 4 };
static _Atomic int started, offered, takers;

static void work(void) {
    int own = 1 << started++;
    while (takers != (1 << WORKERS) - 1) {
        if (__atomic_exchange_n((int *)&offered, 0, __ATOMIC_SEQ_CST)) takers |= own;
    }
}

int main(void) {
    pthread_t workers[WORKERS];
    for (int index = 0; index < WORKERS; index++) workers[index] = THREAD(work());
    while (started < WORKERS) {}
    while (takers != (1 << WORKERS) - 1) offered = 1;
    for (int index = 0; index < WORKERS; index++) CHECK(pthread_join(workers[index], NULL) == 0);
}
