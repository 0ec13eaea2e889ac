// Data flows through a pipeline of three processes.
#include "../guest.h"

static void copy(int from, int to) {
    char bytes[3000];
    for (ssize_t got; (got = OK(read(from, bytes, sizeof bytes)));) CHECK(write(to, bytes, got) == got);
}

TEST {
    int first[2], second[2];
    OK(pipe(first));
    pid_t source = CHILD(for (int i = 0; i < 100; i++) dprintf(first[1], "%0999d\n", i));
    close(first[1]);
    OK(pipe(second));
    pid_t relay = CHILD(copy(first[0], second[1]));
    close(second[1]);
    copy(second[0], 1);
    EXITS(source, 0), EXITS(relay, 0);
}
