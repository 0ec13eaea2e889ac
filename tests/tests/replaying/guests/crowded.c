// Keeps a page of initialised data busy through instructions that also write the watched word,
// other pages, and across both edges. It prints checksums of all three.
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, WATCHED = PAGE + 1024, ROUNDS = 12, STORES = 40000 };

_Alignas(PAGE) char pages[3 * PAGE] = {[PAGE + 8] = 42};
static uint64_t checksum;

__attribute__((noipa)) static void put(uint64_t offset, uint64_t value) {
    __asm__ volatile("mov %1, (%0)" : : "r"(pages + offset), "r"(value) : "memory");
}

// The translator keeps these two registers in memory.
__attribute__((noipa)) static void add_atomically(uint64_t offset) {
    __asm__ volatile("mov %0, %%r10; mov $1, %%r11d; lock xadd %%r11, (%%r10)"
                     :
                     : "r"(pages + offset)
                     : "r10", "r11", "memory", "cc");
}

int main(void) {
    for (int round = 0; round < ROUNDS; round++) {
        for (uint64_t index = 0; index < STORES; index++) {
            put(index % 2 ? PAGE + 16 : index % 1000, index);
            add_atomically(index % 3 ? WATCHED + 8 : 2 * PAGE + 64);
            if (index % 10000 == 0) put(PAGE - 3, ~index), put(2 * PAGE - 3, ~index);
        }
        round % 2 ? put(WATCHED, round) : add_atomically(WATCHED);
        for (unsigned index = 0; index < sizeof pages; index++) checksum = checksum * 31 + pages[index];
        // The file's contents come back.
        if (round == ROUNDS - 1) madvise(pages + PAGE, PAGE, MADV_DONTNEED);
        // A replay checks these bytes.
        dprintf(STDOUT_FILENO, "%lx %d\n", checksum, pages[PAGE + 8]);
    }
}
