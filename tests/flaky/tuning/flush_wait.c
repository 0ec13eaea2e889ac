// Kind: sleep as synchronisation
// The test sleeps until the background writer must surely have drained the buffer.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int buffered = 4;

static void *drain(void *unused) {
    for (int more = 1; more;) {
        pthread_mutex_lock(&lock);
        more = --buffered > 0; // FAULT
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

int main(void) {
    pthread_t writer;
    pthread_create(&writer, NULL, drain, NULL);
#ifdef CORRECTED
    pthread_join(writer, NULL);
#else
    pthread_detach(writer);
    usleep(40000); // FAULT
#endif
    pthread_mutex_lock(&lock);
    int left = buffered; // FAULT
    pthread_mutex_unlock(&lock);
    if (left != 0) {
        fprintf(stderr, "%d records were not written\n", left);
        return 1;
    }
}
