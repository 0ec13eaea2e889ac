// An instruction that has used a shared page faults there once the page is protected, cut off its
// file or unmapped, and finds private memory when that takes its place.
#include "../guest.h"
#include <setjmp.h>

static sigjmp_buf escape;
HANDLER(leave) { siglongjmp(escape, number); }

NOINLINE static void store(char *place) { *(volatile uint32_t *)place = 0x01010101; }

static int signal_from(char *place) {
    int number = sigsetjmp(escape, 1);
    for (int i = 0; i < 3 && !number; i++) store(place);
    return number;
}

TEST {
    handle(SIGSEGV, leave, 0);
    handle(SIGBUS, leave, 0);
    int file = file_of_pages("file", 2);
    char *memory = shared_pages(2, file), *edge = memory + PAGE - 2;
    CHECK(signal_from(edge) == 0);
    OK(mprotect(memory + PAGE, PAGE, PROT_READ));
    CHECK(signal_from(memory) == 0 && signal_from(edge) == SIGSEGV);
    OK(mprotect(memory + PAGE, PAGE, READ_WRITE));
    CHECK(signal_from(edge) == 0);
    OK(ftruncate(file, PAGE));
    CHECK(signal_from(edge) == SIGBUS);
    OK(munmap(memory + PAGE, PAGE));
    CHECK(signal_from(memory) == 0 && signal_from(edge) == SIGSEGV);
    OK(mmap(memory + PAGE, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
    CHECK(signal_from(edge) == 0 && memory[PAGE + 1] == 1);
    OK(mmap(memory, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
    CHECK(signal_from(memory + 8) == 0 && memory[0] == 0 && memory[8] == 1);
}
