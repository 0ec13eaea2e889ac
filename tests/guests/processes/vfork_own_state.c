// A vfork child has its own handlers and descriptors.
#include "../guest.h"

TEST {
    int file = file_with("file", "text");
    handle(SIGUSR1, count_signal, 0);
    pid_t child = OK(vfork());
    if (child == 0) {
        signal(SIGUSR1, SIG_IGN);
        dup2(file, 1);
        close(file);
        _exit(0);
    }
    EXITS(child, 0);
    raise(SIGUSR1);
    CHECK(signals_counted == 1 && gives(file, "text"));
    puts("still the same output");
}
