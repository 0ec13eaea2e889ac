// A System V segment is shared between attachments and processes.
#include "../guest.h"
#include <sys/shm.h>

TEST {
    struct shmid_ds status;
    struct shminfo limits;
    struct shm_info usage;
    int segment = OK(shmget(IPC_PRIVATE, PAGE + 1, 0600));
    char *writable = OK(shmat(segment, NULL, 0)), *readable = OK(shmat(segment, NULL, SHM_RDONLY));
    OK(shmctl(segment, IPC_RMID, NULL));
    OK(shmctl(segment, IPC_STAT, &status));
    OK(shmctl(0, IPC_INFO, (void *)&limits));
    OK(shmctl(0, SHM_INFO, (void *)&usage));
    EXITS(CHILD(strcpy(writable + PAGE, "shared")), 0);
    printf("%s %zu %lu\n", readable + PAGE, status.shm_segsz, status.shm_nattch);
    OK(shmdt(writable));
    FAILS(shmdt(writable), EINVAL);
    DIES(CHILD(writable[PAGE] = 1), SIGSEGV);
    OBSERVE(limits), OBSERVE(usage);
}
