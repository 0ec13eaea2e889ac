// A System V semaphore waits, and GETALL writes one value for each in the set.
#include "../guest.h"
#include <sys/sem.h>

static int set;

TEST {
    unsigned short values[6] = {1, 0, 3, 4, 5, 99};
    struct semid_ds status;
    struct seminfo limits;
    set = OK(semget(IPC_PRIVATE, 5, 0600));
    OK(semctl(set, 0, SETALL, values));
    LATER(OK(semop(set, (struct sembuf[]){{1, 3}, {4, 2}}, 2)));
    OK(semop(set, &(struct sembuf){1, -1}, 1));
    FAILS(semtimedop(set, &(struct sembuf){0, -9}, 1, &(struct timespec){0, 1000000}), EAGAIN);
    OK(semctl(set, 0, GETALL, values));
    OK(semctl(set, 0, IPC_STAT, &status));
    OK(semctl(0, 0, SEM_INFO, &limits));
    OK(semctl(set, 0, IPC_RMID));
    CHECK(values[1] == 2 && values[4] == 7 && values[5] == 99 && status.sem_nsems == 5);
    OBSERVE(status), OBSERVE(limits);
}
