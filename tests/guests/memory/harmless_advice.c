// Advice that only tunes the kernel changes no byte.
#include "../guest.h"

TEST {
    char *memory = memset(pages(4, READ_WRITE), 7, 4 * PAGE);
    int advice[] = {MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_DONTDUMP, MADV_DODUMP, MADV_COLD, MADV_PAGEOUT};
    for (int i = 0; i < COUNT(advice); i++) OK(madvise(memory, 4 * PAGE, advice[i]));
    SHOW(madvise(memory, 4 * PAGE, MADV_HUGEPAGE));
    SHOW(madvise(memory, 4 * PAGE, MADV_POPULATE_WRITE));
    CHECK(memory[3 * PAGE] == 7);
}
