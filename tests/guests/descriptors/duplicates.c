// Any descriptor below the limit can be chosen, even the highest.
#include "../guest.h"

TEST {
    int file = file_with("file", "text"), limit = getdtablesize();
    CHECK(dup(file) == file + 1 && fcntl(file, F_DUPFD_CLOEXEC, 100) == 100 && fcntl(100, F_GETFD) == FD_CLOEXEC);
    for (int target = limit - 8; target < limit; target++) {
        FAILS(fcntl(target, F_GETFD), EBADF);
        CHECK(dup2(file, target) == target);
    }
    FAILS(dup2(file, limit), EBADF);
    puts(OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, limit - 1, 0)));
}
