// Processes wake each other through futexes in shared memory.
#include "../guest.h"
#include <semaphore.h>

TEST {
    sem_t *turns = (sem_t *)shared_pages(1, -1);
    sem_init(&turns[0], 1, 0), sem_init(&turns[1], 1, 0);
    pid_t child = CHILD(for (int i = 0; i < 10; i++) sem_wait(&turns[0]), puts("child"), sem_post(&turns[1]));
    for (int i = 0; i < 10; i++) puts("parent"), sem_post(&turns[0]), sem_wait(&turns[1]);
    EXITS(child, 0);
}
