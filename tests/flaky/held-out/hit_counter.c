// Kind: lost update
// Two request handlers count their traffic in one record, which only the reader locks.
#include <assert.h>
#include <pthread.h>
#include <string.h>

static struct {
    pthread_mutex_t lock;
    long bytes;
} traffic = {PTHREAD_MUTEX_INITIALIZER, 0};

static void count(const char *request) {
    long length = strlen(request);
#ifdef CORRECTED
    pthread_mutex_lock(&traffic.lock);
#endif
    traffic.bytes += length; // FAULT
#ifdef CORRECTED
    pthread_mutex_unlock(&traffic.lock);
#endif
}

static void *serve(void *requests) {
    for (const char **request = requests; *request; request++)
        count(*request);
    return NULL;
}

static long total(void) {
    pthread_mutex_lock(&traffic.lock);
    long bytes = traffic.bytes;
    pthread_mutex_unlock(&traffic.lock);
    return bytes;
}

int main(void) {
    const char *first[] = {"GET /", "GET /about", NULL};
    const char *second[] = {"PUT /user", "GET /help", NULL};
    pthread_t handlers[2];
    pthread_create(&handlers[0], NULL, serve, first);
    pthread_create(&handlers[1], NULL, serve, second);
    pthread_join(handlers[0], NULL);
    pthread_join(handlers[1], NULL);
    assert(total() == 33);
}
