// Two threads race on a counter under a timer's signals, and then one of them faults.
#include "bare.h"

enum { ALARM = 14, RESTART_WITH_RESTORER = 0x14000000, THREAD_FLAGS = 0x50f00 };

static volatile word counter, alarms, seen;
static char stack[1 << 16] __attribute__((aligned(16)));

static void on_alarm(int number) { seen = mix(seen, counter), alarms++; }

__attribute__((naked)) static void restore(void) { __asm__("mov $15, %eax; syscall"); }

static void count_for_ever(void) {
    for (;;) counter++;
}

int main(void) {
    word action[4] = {(word)on_alarm, RESTART_WITH_RESTORER, (word)restore}, timer[4] = {0, 2000, 0, 2000};
    long number = SYS_clone;
    call(SYS_rt_sigaction, ALARM, (long)action, 0, 8, 0);
    __asm__ volatile("syscall; test %%rax, %%rax; jnz 1f; call *%%rbx; 1:"
                     : "+a"(number)
                     : "D"(THREAD_FLAGS), "S"(stack + sizeof stack), "b"(count_for_ever)
                     : "rcx", "r11", "memory");
    call(SYS_setitimer, 0, (long)timer, 0, 0, 0);
    while (alarms < 20) counter += 3;
    show("seen", seen);
    show("counter", counter);
    return *(volatile int *)8;
}
