// A child on a stack of its own announces its end with the signal that was asked for.
#include "../guest.h"

static int body(void *code) { return (long)code; }

TEST {
    handle(SIGUSR1, count_signal, SA_RESTART);
    pid_t child = OK(clone(body, pages(8, READ_WRITE) + 8 * PAGE, SIGUSR1, (void *)5));
    FAILS(waitpid(child, NULL, WNOHANG), ECHILD);
    EXITS(child, 5);
    while (signals_counted != 1) sleep_ms(1);
}
