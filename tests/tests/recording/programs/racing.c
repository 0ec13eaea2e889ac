// Small faults for `hunt`, and their sound relatives. The argument picks one.
#define _GNU_SOURCE
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int count;

static void *add(void *unused) {
    __asm__ volatile("addl $1, %0" : "+m"(count));
    return unused;
}

static void *add_atomically(void *unused) {
    __asm__ volatile("lock addl $1, %0" : "+m"(count));
    return unused;
}

static void *wait_for_lock(void *unused) {
    pthread_mutex_lock(&lock);
    return unused;
}

static int both(void *(*body)(void *)) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, body, NULL);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    return count != 2;
}

static void leave(int signal) { _exit(0); }

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "unlocked")) return both(add);
    if (!strcmp(argv[1], "locked")) return both(add_atomically);
    if (!strcmp(argv[1], "port")) {
        struct sockaddr_in address = {AF_INET, htons(atoi(argv[2])), {htonl(INADDR_LOOPBACK)}};
        return bind(socket(AF_INET, SOCK_DGRAM, 0), (void *)&address, sizeof address) || usleep(20000);
    }
    // Every thread waits for the lock. A timer, a timeout or another process may yet end that.
    pthread_t waiter;
    signal(SIGALRM, leave);
    pthread_mutex_lock(&lock);
    if (!strcmp(argv[1], "timer")) ualarm(150000, 0);
    if (!strcmp(argv[1], "child") && !fork()) return usleep(150000), kill(getppid(), SIGALRM);
    pthread_create(&waiter, NULL, wait_for_lock, NULL);
    struct timespec limit = {time(NULL) + (strcmp(argv[1], "timeout") ? 100000 : 1)};
    return !pthread_timedjoin_np(waiter, NULL, &limit);
}
