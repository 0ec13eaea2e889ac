// Threads that race, with every kind of event: switches, timer signals, faults, traps, inputs,
// kernel writes and shared memory. It prints how often `visit` ran.
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/time.h>
#include <unistd.h>
#include <x86intrin.h>

enum { THREADS = 3, ROUNDS = 40, PAGE = 4096 };

volatile uint64_t visits, racy, entropy, alarms, traps;
volatile char *guarded;
volatile uint64_t *shared;

__attribute__((noipa)) void visit(uint64_t round) {
    __atomic_fetch_add(&visits, 1, __ATOMIC_RELAXED);
    racy += round;
}

__attribute__((noipa)) void on_alarm(int signal) { alarms += signal == SIGALRM; }

__attribute__((noipa)) void on_trap(int signal) { traps += signal == SIGTRAP; }

static void on_fault(int signal) {
    (void)signal;
    mprotect((void *)guarded, PAGE, PROT_READ | PROT_WRITE);
}

__attribute__((noipa)) uint64_t descend(uint64_t depth) {
    return depth == 0 ? racy : descend(depth - 1) * 3 + racy;
}

static void *work(void *unused) {
    for (uint64_t round = 0; round < ROUNDS; round++) {
        visit(round);
        for (uint64_t spin = 10000 + __rdtsc() % 1000; spin > 0; spin--) racy ^= spin;
        if (round % 8 == 0) usleep(200);
    }
    return unused;
}

int main(void) {
    guarded = mmap(0, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    shared = mmap(0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    signal(SIGALRM, on_alarm);
    signal(SIGTRAP, on_trap);
    signal(SIGSEGV, on_fault);
    guarded[0] = 1;
    __asm__ volatile("int3");
    if (fork() == 0) {
        *shared = 77;
        _exit(0);
    }
    while (*shared == 0) usleep(100);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, 0);
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++) pthread_create(&threads[index], 0, work, 0);
    for (int index = 0; index < 3; index++) getrandom((void *)&entropy, sizeof entropy, 0);
    for (int index = 0; index < THREADS; index++) pthread_join(threads[index], 0);
    while (alarms < 2) racy++;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, 0);
    descend(5);
    printf("%lu %lu %lu\n", visits, entropy, (uint64_t)shared);
    return 0;
}
