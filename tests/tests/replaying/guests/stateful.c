// Holds every kind of state that a snapshot must keep, computes for a while, and then fails.
// Arguments: how to fail, and for how many milliseconds of its own time to compute. With "turns" or
// "copies" it fails an assertion after work that takes few ticks.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, HEAP = 300 * PAGE };

static void *sleep_with_state(void *unused) {
    __asm__ volatile("fldpi; vpcmpeqd %%ymm9, %%ymm9, %%ymm9; 1: mov $34, %%eax; syscall; jmp 1b" ::: "rax", "rcx", "r11");
    return unused;
}

static sem_t asked, answered;

static void *answer(void *unused) {
    while (!sem_wait(&asked)) sem_post(&answered);
    return unused;
}

static char *map(int sharing, int file) {
    return mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, sharing | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
}

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "fork") && fork()) return wait(NULL), 1;
    char *shared = map(MAP_SHARED, -1), *hidden = map(MAP_PRIVATE, -1), *heap = calloc(HEAP, 1);
    memset(map(MAP_PRIVATE, open(arguments[0], O_RDONLY)), 0, PAGE);
    strcpy(hidden, "out of reach");
    mprotect(hidden, PAGE, PROT_NONE);
    pthread_create(&(pthread_t){0}, NULL, sleep_with_state, NULL);
    int takes_turns = !strcmp(arguments[1], "turns"), copies = !strcmp(arguments[1], "copies");
    if (takes_turns) pthread_create(&(pthread_t){0}, NULL, answer, NULL);
    for (unsigned round = 0, state = 1; clock() / 1000 < atoi(arguments[2]); round++) {
        if (takes_turns) {
            for (int i = 0; i < 100; i++) sem_post(&asked), sem_wait(&answered);
        } else if (copies) {
            for (int i = 0; i < 100; i++) {
                char *to = heap, *from = heap + HEAP / 2;
                size_t size = HEAP / 2;
                __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
            }
        } else {
            for (int i = 0; i < 1 << 20; i++) heap[(state = state * 69069 + 1) % HEAP] += i;
        }
        shared[round % PAGE] = state;
        printf("round %u\n", round), fflush(stdout);
    }
    // The copies are no children of the guest's.
    if (waitpid(-1, NULL, WNOHANG | __WALL) != -1 || errno != ECHILD) return 2;
    if (!strcmp(arguments[1], "fault")) return *(volatile char *)hidden;
    assert(!strcmp(arguments[1], "pass"));
}
