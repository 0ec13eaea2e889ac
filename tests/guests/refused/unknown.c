// Calls and commands that the recorder does not know fail as on an older kernel.
// refused: unknown system call
// refused: unknown ioctl
// refused: unknown fcntl
// refused: unknown prctl
#include "../guest.h"
#include <sys/prctl.h>

TEST {
    int file = file_with("file", "");
    FAILS(syscall(1000), ENOSYS);
    FAILS(syscall(-1), ENOSYS);
    FAILS(ioctl(file, _IOR('~', 200, int), &(int){0}), ENOTTY);
    FAILS(fcntl(file, 9999), EINVAL);
    FAILS(prctl(9999), EINVAL);
}
