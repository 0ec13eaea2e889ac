// The highest gap that `/proc/self/maps` shows below the program can be mapped, as PHP's JIT does.
// build: -fPIE -pie
#include "../guest.h"

int main(void) {
    const uintptr_t size = 256 << 20;
    uintptr_t start, end, reached = 0, room = 0;
    for (char *line = strtok(contents("/proc/self/maps", NULL), "\n"); line; line = strtok(NULL, "\n")) {
        CHECK(sscanf(line, "%lx-%lx", &start, &end) == 2);
        if (start <= (uintptr_t)main && start - reached >= size) room = start - size;
        reached = end;
    }
    OK(mmap((void *)room, size, PROT_NONE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
}
