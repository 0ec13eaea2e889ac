// One of each thing that stepping has to get right.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

long total;
int signals;
char inbox[4];
int many[100000];
static jmp_buf escape;

int factorial(int n) {
    int result = 1; // @factorial_start
    if (n > 1) // @factorial_test
        result = n * factorial(n - 1); // @factorial_recurse
    return result; // @factorial_return
} // @factorial_end

void add(int amount) {
    total += amount; // @add
} // @add_end

static int compare(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right; // @compare
}

static void on_signal(int number) {
    signals += number; // @handler
}

static void jump_out(void) {
    longjmp(escape, 1); // @longjmp
}

static void *work(void *share) {
    long sum = 0;
    for (long step = 0; step < 3; step++) {
        sum += (long)share; // @work_add
        usleep(1000); // @work_sleep
        sum += step; // @work_after
    }
    return (void *)sum;
}

int main(void) {
    int pair[2] = {2, 1}; // @first
    int product = factorial(4); // @call
    for (int index = 0; index < 5; index++) // @loop
        add(index * 10); // @loop_body
    qsort(pair, 2, sizeof *pair, compare); // @sort
    signal(SIGUSR1, on_signal); // @install
    raise(SIGUSR1); // @raise
    if (!setjmp(escape)) // @setjmp
        jump_out(); // @jump
    int ends[2];
    if (pipe(ends) || write(ends[1], "mail", 4) != 4) // @pipe
        return 1;
    many[99999] = read(ends[0], inbox, 4); // @read
    pthread_t workers[2];
    for (long index = 0; index < 2; index++)
        pthread_create(&workers[index], NULL, work, (void *)(index + 1));
    for (int index = 0; index < 2; index++)
        pthread_join(workers[index], NULL);
    printf("product %d total %ld\n", product, total); // @print
    fflush(stdout); // @flush
    return 0; // @last
}
