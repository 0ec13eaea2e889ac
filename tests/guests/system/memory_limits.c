// Limits on memory count the guest's own mappings, and outlive an exec.
#include "../guest.h"
#include <sys/resource.h>

#define MIB (1L << 20)

static bool can_map(long size, int protection) {
    void *memory = mmap(NULL, size, protection, ANONYMOUS, -1, 0);
    return memory != MAP_FAILED && munmap(memory, size) == 0;
}

int main(void) {
    OK(setrlimit(RLIMIT_AS, &(struct rlimit){100 * MIB, 100 * MIB}));
    CHECK(can_map(80 * MIB, READ_WRITE) && !can_map(100 * MIB, PROT_NONE));
    FAILS(mremap(pages(1, READ_WRITE), PAGE, 100 * MIB, MREMAP_MAYMOVE), ENOMEM);
    OK(setrlimit(RLIMIT_DATA, &(struct rlimit){4 * MIB, 8 * MIB}));
    CHECK(can_map(2 * MIB, READ_WRITE) && !can_map(4 * MIB, READ_WRITE) && can_map(50 * MIB, PROT_READ));
    FAILS(sbrk(4 * MIB), ENOMEM);
    SHOW(setrlimit(RLIMIT_AS, &(struct rlimit){100 * MIB, 200 * MIB}));
    OK(execl("/bin/sh", "sh", "-c", "ulimit -v; ulimit -d; ulimit -Hd; /bin/echo ran", NULL));
}
