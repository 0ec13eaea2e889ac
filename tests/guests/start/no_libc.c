// A program with no C library sees zeroed registers and an aligned stack.
// build: -static -nostdlib
__asm__(".globl _start\n_start:\n"
        "mov %esp, %edi; and $15, %edi\n"
        ".irp name, rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r12, r13, r14, r15\n"
        "or %\\name, %rdi\n"
        ".endr\n"
        "test %rdi, %rdi; setnz %dil\n"
        "mov $60, %eax; syscall");
