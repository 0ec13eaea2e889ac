// Writing to a closed pipe raises SIGPIPE before the call returns.
#include "../guest.h"

TEST {
    int ends[2];
    OK(pipe(ends));
    close(ends[0]);
    DIES(CHILD(put(ends[1], "x")), SIGPIPE);
    handle(SIGPIPE, count_signal, 0);
    FAILS(write(ends[1], "x", 1), EPIPE);
    CHECK(signals_counted == 1);
}
