// Takes over the worker that replays it, by writing native code into the code cache, and makes one
// real system call. The test fills in `plan`. If it survives, its next call's number is the result.
#include <stdint.h>

enum Way { BY_SYSCALL, BY_INTERRUPT, SPIN };

struct {
    uint64_t cache, way, number, arguments[6];
    char text[512];
} volatile plan = {.cache = 1};

#define MARKER 0x1122334455667788

// The translator keeps r10 and r11 for itself, so the fourth argument travels in r13.
static const uint8_t NATIVE[][24] = {
    [BY_SYSCALL] = {0x41, 0x52, 0x41, 0x53, 0x4d, 0x89, 0xea, 0x0f, 0x05, 0x41, 0x5b, 0x41, 0x5a, 0xc3},
    [BY_INTERRUPT] = {0x48, 0x89, 0xfb, 0x48, 0x89, 0xf1, 0xcd, 0x80, 0xc3},
    [SPIN] = {0xeb, 0xfe},
};
// `call *%r12`, padded to the length of the instruction that holds the marker.
static const uint8_t DETOUR[10] = {0x41, 0xff, 0xd4, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90};

__attribute__((noipa)) static uint64_t marked(volatile uint8_t *native) {
    register uint64_t result __asm__("rax") = plan.number;
    register uint64_t fourth __asm__("r13") = plan.arguments[3];
    register uint64_t fifth __asm__("r8") = plan.arguments[4];
    register uint64_t sixth __asm__("r9") = plan.arguments[5];
    register volatile uint8_t *target __asm__("r12") = native;
    __asm__ volatile("movabs %[marker], %%rbx"
                     : "+r"(result)
                     : [marker] "i"(MARKER), "D"(plan.arguments[0]), "S"(plan.arguments[1]),
                       "d"(plan.arguments[2]), "r"(fourth), "r"(fifth), "r"(sixth), "r"(target)
                     : "rbx", "rcx", "memory");
    return result;
}

void _start(void) {
    volatile uint8_t *cache = (uint8_t *)plan.cache, *native = cache + (32 << 20);
    static volatile uint64_t complement = ~MARKER;
    for (int index = 0; index < 24; index++) native[index] = NATIVE[plan.way][index];
    uint64_t result = 0;
    // Each pass patches whatever translation of `marked` the one before it made.
    for (int pass = 0; pass < 4 && (result = marked(native)) == plan.number; pass++) {
        for (volatile uint8_t *code = cache; code < cache + (256 << 10); code++) {
            if (code[0] != 0x48 || code[1] != 0xbb || ~*(uint64_t *)(code + 2) != complement) continue;
            for (int index = 0; index < 10; index++) code[index] = DETOUR[index];
        }
    }
    __asm__ volatile("syscall" : : "a"(result));
}
