// The process lives on after its first thread, which another can join.
#include "../guest.h"

static pthread_t first;

int main(void) {
    first = pthread_self();
    THREAD(join(first); puts("alone"); close(file_with("late", "x")); pages(1, READ_WRITE)[0] = 1);
    pthread_exit(NULL);
}
