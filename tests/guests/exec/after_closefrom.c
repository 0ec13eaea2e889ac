// Closing every descriptor, in any way, does not stop the recording.
#include "../guest.h"

int main(void) {
    EXITS(CHILD(closefrom(3); execl("/bin/echo", "echo", "closefrom", NULL)), 0);
    EXITS(CHILD(OK(close_range(3, ~0u, CLOSE_RANGE_CLOEXEC)); execl("/bin/echo", "echo", "on exec", NULL)), 0);
    closefrom(3);
    int limit = getdtablesize();
    for (int descriptor = limit > 300 ? limit - 300 : 3; descriptor < limit; descriptor++) FAILS(close(descriptor), EBADF);
    for (int descriptor = 3; descriptor < 1100; descriptor++) FAILS(close(descriptor), EBADF);
    OK(execl("/bin/echo", "echo", "one by one", NULL));
}
