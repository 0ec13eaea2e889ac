// A function sees its real return address, and may return elsewhere.
#include "../guest.h"

__asm__("own_return_address: mov (%rsp), %rax; ret\n"
        "sees_return_address: call own_return_address; 1: lea 1b(%rip), %rdx; cmp %rax, %rdx; sete %al; ret\n"
        "skip_two_bytes: addq $2, (%rsp); ret\n"
        "returns_elsewhere: call skip_two_bytes; ud2; mov $1, %eax; ret\n"
        "returns_without_call: lea 2f(%rip), %rax; push %rax; ret; 2: mov $1, %eax; ret\n"
        "calls_without_return: call 3f; 3: pop %rax; mov $1, %eax; ret");
bool sees_return_address(void), returns_elsewhere(void), returns_without_call(void), calls_without_return(void);

TEST {
    for (int i = 0; i < 1000; i++)
        CHECK(sees_return_address() && returns_elsewhere() && returns_without_call() && calls_without_return());
}
