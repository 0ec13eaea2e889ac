// Memory that one thread allocates, another frees.
#include "../guest.h"

static void *blocks[4][50];
static int next;

static void allocate(void) {
    int row = __atomic_fetch_add(&next, 1, __ATOMIC_SEQ_CST);
    for (int i = 0; i < 50; i++) blocks[row][i] = memset(malloc(1 + i * 300), row, 1 + i * 300);
}

int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) threads[i] = THREAD(allocate());
    for (int i = 0; i < 4; i++) join(threads[i]);
    for (int i = 0; i < 200; i++) CHECK(*(char *)blocks[i / 50][i % 50] == i / 50), free(blocks[i / 50][i % 50]);
    puts("freed");
}
