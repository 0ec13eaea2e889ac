// Kind: use after free at shutdown
// The logger is closed once the work is reported done, while the worker still has a last line.
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

struct logger {
    void (*write)(const char *);
    int level;
};

static sem_t finished;

static void discard(const char *line) { (void)line; }

static void log_line(struct logger *logger, const char *line) {
    logger->write(line); // FAULT
}

static void *compact(void *logger) {
    log_line(logger, "compacting");
    sem_post(&finished);
    log_line(logger, "worker ends"); // FAULT
    return NULL;
}

static void print_summary(void) {
    for (int table = 0; table < 3; table++)
        printf("table %d is compact\n", table);
    fflush(stdout);
    nanosleep(&(struct timespec){.tv_nsec = 3000000}, NULL);
}

int main(void) {
    struct logger *logger = malloc(sizeof *logger);
    *logger = (struct logger){discard, 1};
    sem_init(&finished, 0, 0);
    pthread_t worker;
    pthread_create(&worker, NULL, compact, logger);
    sem_wait(&finished);
    print_summary();
#ifdef CORRECTED
    pthread_join(worker, NULL);
    free(logger);
#else
    free(logger); // FAULT
    pthread_join(worker, NULL);
#endif
}
