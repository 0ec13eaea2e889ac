// The recording ends with the command, though a descendant still runs.
#include "../guest.h"

int main(void) {
    pid_t parent = getpid();
    CHILD(daemon(0, 0); for (int i = 0; i < 20; i++) sleep_ms(10));
    sleep_ms(20);
    puts("leaving");
}
