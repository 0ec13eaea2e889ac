// A program starts under small limits on its stack and descriptors.
#include "../guest.h"
#include <sys/resource.h>

int main(void) {
    OK(setrlimit(RLIMIT_STACK, &(struct rlimit){256 << 10, 256 << 10}));
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}));
    OK(execl("/bin/sh", "sh", "-c", "ulimit -s; ulimit -n; /bin/echo ran", NULL));
}
