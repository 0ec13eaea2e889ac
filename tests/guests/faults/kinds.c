// Each kind of faulting instruction gives its own signal, code and place.
#include "../guest.h"
#include <setjmp.h>

static sigjmp_buf recovery;
static char *start;

HANDLER(report) {
    printf("signal %d code %d trap %lld at +%lld, address %s\n", number, info->si_code, REGISTER(TRAPNO),
           REGISTER(RIP) - (greg_t)start, info->si_addr == start ? "there" : info->si_addr ? "other" : "none");
    siglongjmp(recovery, 1);
}

#define TRY(instruction) \
    if (!sigsetjmp(recovery, 1)) \
        __asm__ volatile("lea 1f(%%rip), %%rdx; mov %%rdx, %0; 1:" instruction : "=m"(start) : "a"(1L << 63), "c"(0) : "rdx")

TEST {
    for (int number = SIGILL; number <= SIGSEGV; number++)
        if (number != SIGKILL) handle(number, report, 0);
    TRY("ud2");
    TRY("int3");
    TRY("hlt");
    TRY("cli");
    TRY("div %%ecx");
    TRY("int $0x21");
    TRY("mov (%%rax), %%edx");
    TRY("movaps 1(%%rsp), %%xmm0");
    TRY(".byte 0x06");
}
