// Several threads run commands at once.
#include "../guest.h"

static void run_commands(void) {
    for (int i = 0; i < 2; i++) CHECK(system("exit 3") == 3 << 8);
}

int main(void) {
    pthread_t second = THREAD(run_commands()), third = THREAD(run_commands());
    run_commands();
    join(second), join(third);
}
