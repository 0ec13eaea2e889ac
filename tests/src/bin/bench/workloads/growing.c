// A run that fails by a race, in which everything grows with the argument: time, heap, output,
// system calls, threads, children and the depth of the last stack.
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ORDERS = 500, WORDS = 256 };

struct order {
    struct order *earlier;
    long words[WORDS];
};

static struct order *latest;
static long total, banked, opened;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static long fill(struct order *order, long state) {
    for (int index = 0; index < 16 * WORDS; index++) {
        state = state * 31 + index; // @busy
        order->words[index % WORDS] = state;
    }
    return state & 7;
}

static void *take_orders(void *unused) {
    for (int number = 0; number < ORDERS; number++) {
        struct order *order = malloc(sizeof *order);
        long amount = fill(order, getppid() + number);
        pthread_mutex_lock(&lock);
        order->earlier = latest;
        latest = order;
        total += amount + 1;
        pthread_mutex_unlock(&lock);
        dprintf(1, "order %d for %ld\n", number, amount);
    }
    return unused;
}

static void *bank(void *unused) {
    usleep(20000);
    banked = total;
    return unused;
}

static void audit(long depth) {
    if (depth > 0) audit(depth - 1);
    long expected = total;
    assert(banked == expected);
}

int main(int count, char **arguments) {
    long days = atol(arguments[count - 1]);
    opened = 1; // @early
    for (long day = 0; day < days; day++) {
        pthread_t clerks[2];
        for (int index = 0; index < 2; index++) pthread_create(&clerks[index], 0, take_orders, 0);
        for (int index = 0; index < 2; index++) pthread_join(clerks[index], 0);
        if (vfork() == 0) execl("/bin/true", "true", (char *)0);
        wait(0);
    }
    pthread_t banker;
    pthread_create(&banker, 0, bank, 0);
    audit(10 * days);
}
