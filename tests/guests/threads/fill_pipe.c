// Short writes from several threads stay whole and in order, whether or not the pipe has room.
#include "../guest.h"

enum { WRITERS = 3, LINES = 3000 };
static int ends[2];
static _Atomic int started;

static void write_lines(void) {
    int line[16] = {started++};
    for (; line[1] < LINES; line[1]++) CHECK(write(ends[1], line, sizeof line) == sizeof line);
}

int main(void) {
    pthread_t writers[WRITERS];
    int line[16], next[WRITERS] = {0};
    CHECK(pipe(ends) == 0);
    for (int index = 0; index < WRITERS; index++) writers[index] = THREAD(write_lines());
    for (int count = 0; count < WRITERS * LINES; count++) {
        CHECK(read(ends[0], line, sizeof line) == sizeof line && line[1] == next[line[0]]++);
    }
    for (int index = 0; index < WRITERS; index++) CHECK(pthread_join(writers[index], NULL) == 0);
}
