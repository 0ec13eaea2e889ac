// The stacks of detached threads are reused once the kernel has cleared their ids.
#include "../guest.h"
#include <semaphore.h>

static sem_t done;

int main(void) {
    sem_init(&done, 0, 0);
    for (int i = 0; i < 30; i++) {
        pthread_detach(THREAD(sem_post(&done)));
        OK(sem_wait(&done));
    }
}
