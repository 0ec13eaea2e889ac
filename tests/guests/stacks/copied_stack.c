// A stack is moved while calls are open on it, as Go does to grow one.
#include "../guest.h"

__asm__("on_moving_stack: push %rbx; mov %rsp, %rbx; lea 4096(%rdi), %rsp; call 1f; mov %rbx, %rsp; pop %rbx; ret\n"
        "1: call 2f; inc %eax; ret\n"
        "2: movups (%rsp), %xmm0; movq $0, (%rsp); lea 4080(%rsi), %rsp; movups %xmm0, (%rsp); mov $41, %eax; ret");
int on_moving_stack(char *first, char *second);

TEST {
    char *first = pages(1, READ_WRITE), *second = malloc(PAGE);
    for (int i = 0; i < 100; i++) CHECK(on_moving_stack(first, second) == 42 && on_moving_stack(second, first) == 42);
}
