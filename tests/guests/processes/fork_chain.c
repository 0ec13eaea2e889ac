// Each of ten generations replays from the state of the one before.
#include "../guest.h"

int main(void) {
    for (int generation = 0; generation < 10; generation++) {
        printf("%d\n", generation);
        pid_t child = OK(fork());
        if (child) return EXITS(child, 0), 0;
    }
}
