// A thread that spins with no system call is preempted, so that the other can release it.
// build: -O2
// build: -O0
#include "../guest.h"

static volatile int turn;

static void play(int side) {
    for (int round = side; round < 6; round += 2) {
        while (turn != round) {}
        turn = round + 1;
    }
}

static void *play_second(void *unused) { return play(1), NULL; }

int main(void) {
    pthread_t other;
    CHECK(pthread_create(&other, NULL, play_second, NULL) == 0);
    play(0);
    join(other);
}
