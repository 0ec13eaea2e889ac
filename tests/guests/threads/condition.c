// A condition variable passes a turn around a ring of threads.
#include "../guest.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int turn;

static void play(int seat) {
    pthread_mutex_lock(&mutex);
    for (int round = seat; round < 30; round += 3) {
        while (turn != round) pthread_cond_wait(&changed, &mutex);
        printf("%d\n", turn++);
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&mutex);
}

int main(void) {
    pthread_t second = THREAD(play(1)), third = THREAD(play(2));
    play(0);
    join(second), join(third);
}
