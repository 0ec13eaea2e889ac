// Loads, stores and updates of every size reach shared memory and no neighbouring byte, also when
// one instruction alternates between views, private memory and the edges of pages.
// build: -mavx2
#include "../guest.h"

typedef uint8_t bytes_16 __attribute__((vector_size(16)));
typedef uint8_t bytes_32 __attribute__((vector_size(32)));

#define UPDATE(type) { \
    typedef type __attribute__((aligned(1), may_alias)) loose; \
    *(loose *)(place + sizeof(type)) += *(loose *)(place + 70); \
    __asm__ volatile("" ::: "memory"); \
    *(loose *)(place + 70) = *(loose *)(place + 3) + 77; \
    __asm__ volatile("" ::: "memory"); \
}

NOINLINE static void update(char *place) {
    UPDATE(uint8_t) UPDATE(uint16_t) UPDATE(uint32_t) UPDATE(uint64_t) UPDATE(bytes_16) UPDATE(bytes_32)
    __asm__ volatile("mov $5, %%ecx; mov %0, %%r10; mov %0, %%r11; add %%cl, (%%r10); addb 1(%0), %%ch\n"
                     "xor %%rcx, 2(%%r11); mov (%%r10), %%r11b; mov %%r11b, 9(%%r10); mov %%ch, 11(%0)"
                     :: "d"(place) : "rcx", "r10", "r11", "cc", "memory");
}

TEST {
    int file = file_of_pages("file", 2);
    char *views[2] = {shared_pages(2, file), shared_pages(2, file)}, *expected = pages(2, READ_WRITE);
    char *among_private = OK(mmap(pages(2, PROT_NONE), 2 * PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, file, 0));
    for (int round = 0; round < 150; round++) {
        int offset = PAGE - 120 + round;
        update((round % 8 == 7 ? among_private : views[round / 8 % 2]) + offset);
        update(expected + offset);
    }
    CHECK(!memcmp(views[0], expected, 2 * PAGE) && !memcmp(among_private, expected, 2 * PAGE));
}
