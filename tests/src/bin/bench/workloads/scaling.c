// scaling threads|forks|programs|mebibytes COUNT: one thing, many times over.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t barrier;

// All the threads are alive at once, and each runs ten times.
static void *meet(void *unused) {
    for (int round = 0; round < 10; round++) pthread_barrier_wait(&barrier);
    return unused;
}

static void threads(long count) {
    pthread_t *all = calloc(count, sizeof *all);
    pthread_barrier_init(&barrier, NULL, count);
    for (long i = 0; i < count; i++) assert(pthread_create(&all[i], NULL, meet, NULL) == 0);
    for (long i = 0; i < count; i++) pthread_join(all[i], NULL);
}

static void processes(long count, char **command) {
    for (long i = 0; i < count; i++) {
        pid_t child;
        int status;
        if (command) assert(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0);
        else if ((child = fork()) == 0) _exit(0);
        assert(waitpid(child, &status, 0) == child && status == 0);
    }
}

// One page in each mebibyte is used.
static void sparse(long mebibytes) {
    size_t size = (size_t)mebibytes << 20;
    volatile char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert(memory != MAP_FAILED);
    madvise((void *)memory, size, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < size; offset += 1 << 20) memory[offset] = 1;
}

int main(int argument_count, char **arguments) {
    assert(argument_count == 3);
    long count = atol(arguments[2]);
    if (!strcmp(arguments[1], "threads")) threads(count);
    if (!strcmp(arguments[1], "forks")) processes(count, NULL);
    if (!strcmp(arguments[1], "programs")) processes(count, (char *[]){"/bin/true", NULL});
    if (!strcmp(arguments[1], "mebibytes")) sparse(count);
}
