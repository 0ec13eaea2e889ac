// A limit on file size binds the guest's files, and not the recording.
#include "../guest.h"
#include <sys/resource.h>

TEST {
    int file = file_with("file", "");
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100}));
    handle(SIGXFSZ, count_signal, 0);
    FAILS(pwrite(file, "x", 1, 100), EFBIG);
    CHECK(signals_counted == 1 && system("exit 2") == 2 << 8);
}
