// Loops made only of an indirect jump, or of a return, are preempted too.
#include "../guest.h"

static void *volatile target;
static volatile bool started;

int main(void) {
    pthread_t jumper = THREAD(__asm__ volatile("lea 1f(%%rip), %%rax; mov %%rax, %0; 1: jmp *%0" : "+m"(target) : : "rax"));
    THREAD(started = true; __asm__ volatile("1: lea 1b(%%rip), %%rax; push %%rax; ret" ::: "rax"));
    while (!target || !started) sleep_ms(1);
    puts("still running");
}
