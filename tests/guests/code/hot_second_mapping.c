// Hot code in shared memory is patched in a loop, after a call, and in its table of targets.
#include "../guest.h"

enum { ADDEND = 3, LATER_ADDEND = 15, CALLEE = 0x40, TABLE = 0x80 };
static const unsigned char loop[] = {
    0x31, 0xc0,                      // xor eax, eax
    0x05, 1, 0, 0, 0,                // again: add eax, ADDEND
    0x90,                            // nop
    0xff, 0x15, TABLE - 14, 0, 0, 0, // call [TABLE]
    0x05, 0, 0, 0, 0,                // add eax, LATER_ADDEND
    0xff, 0xcf, 0x75, -21, 0xc3,     // dec edi; jnz again; ret
};
static const unsigned char patcher[] = {0xc6, 0x46, LATER_ADDEND, 7, 0xc3}; // mov byte [rsi + LATER_ADDEND], 7

TEST {
    int memory = OK(memfd_create("code", 0));
    OK(ftruncate(memory, PAGE));
    char *writable = shared_pages(1, memory);
    char *runnable = OK(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, memory, 0));
    int (*volatile run)(int, char *) = (void *)runnable;
    memcpy(writable, loop, sizeof loop);
    memcpy(writable + CALLEE, patcher, sizeof patcher);
    *(char **)(writable + TABLE) = runnable + CALLEE + 4;
    CHECK(run(1000, writable) == 1000);
    EXITS(CHILD(writable[ADDEND] = 2), 0);
    CHECK(run(1000, writable) == 2000);
    OK(pwrite(memory, "\3", 1, ADDEND));
    CHECK(run(1000, writable) == 3000);
    *(char **)(writable + TABLE) = runnable + CALLEE;
    CHECK(run(1000, writable) == 10000);
    // Only a patch ends `jmp .`.
    memcpy(writable + CALLEE, "\xeb\xfe\xc3", 3);
    pid_t child = CHILD(sleep_ms(5); writable[CALLEE + 1] = 0);
    CHECK(run(1, writable) == 10);
    EXITS(child, 0);
    OK(ftruncate(memory, 0));
    DIES(CHILD(run(1, writable)), SIGBUS);
}
