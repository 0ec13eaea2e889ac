// Threads that take turns, each waking the next.

#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 4 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turns[THREADS];
static long turn, last_turn;

static void *take_turns(void *argument) {
    long self = (long)argument;
    pthread_mutex_lock(&lock);
    for (long mine = self; mine < last_turn; mine += THREADS) {
        while (turn != mine) {
            pthread_cond_wait(&turns[self], &lock);
        }
        turn++;
        pthread_cond_signal(&turns[turn % THREADS]);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t threads[THREADS];
    last_turn = count > 1 ? atol(arguments[1]) : 0;
    for (long number = 0; number < THREADS; number++) {
        pthread_cond_init(&turns[number], NULL);
    }
    for (long number = 0; number < THREADS; number++) {
        pthread_create(&threads[number], NULL, take_turns, (void *)number);
    }
    for (long number = 0; number < THREADS; number++) {
        pthread_join(threads[number], NULL);
    }
    return turn != last_turn;
}
