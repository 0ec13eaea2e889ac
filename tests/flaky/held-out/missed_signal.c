// Kind: lost wake-up
// The flag is set without the mutex, so the signal can fall between the check and the wait.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static atomic_int indexed;
static char summary[32];

static void *build_index(void *unused) {
    snprintf(summary, sizeof summary, "%d documents", 12);
#ifdef CORRECTED
    pthread_mutex_lock(&lock);
#endif
    indexed = 1;                   // FAULT
    pthread_cond_signal(&changed); // FAULT
#ifdef CORRECTED
    pthread_mutex_unlock(&lock);
#endif
    return unused;
}

int main(void) {
    pthread_t indexer;
    pthread_create(&indexer, NULL, build_index, NULL);
    pthread_mutex_lock(&lock);
    while (!indexed)                        // FAULT
        pthread_cond_wait(&changed, &lock); // FAULT
    pthread_mutex_unlock(&lock);
    puts(summary);
    pthread_join(indexer, NULL);
}
