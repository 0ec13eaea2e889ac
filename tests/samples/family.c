// A parent hears from its child through shared memory, a pipe and an exit status.
#include "bare.h"

enum { READ_WRITE = 3, SHARED_ANONYMOUS = 0x21 };

int main(void) {
    volatile word *shared = (word *)call(SYS_mmap, 0, 4096, READ_WRITE, SHARED_ANONYMOUS, -1);
    int ends[2], status;
    word secret = 0;
    call(SYS_pipe, (long)ends, 0, 0, 0, 0);
    if (call(SYS_fork, 0, 0, 0, 0, 0) == 0) {
        call(SYS_getrandom, (long)&secret, sizeof secret, 0, 0, 0);
        show("child", secret);
        *shared = mix(0, secret);
        call(SYS_write, ends[1], (long)&secret, sizeof secret, 0, 0);
        return 3;
    }
    call(SYS_read, ends[0], (long)&secret, sizeof secret, 0, 0);
    call(SYS_wait4, -1, (long)&status, 0, 0, 0);
    show("pipe", secret);
    show("shared", *shared);
    return status >> 8;
}
