// Changes its mappings a few hundred ticks before it calls `arrive`.
#include <sys/mman.h>

__attribute__((noipa)) void arrive(void) {}

int main(void) {
    for (volatile int round = 0; round < 20000; round++) {}
    mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (volatile int round = 0; round < 300; round++) {}
    arrive();
}
