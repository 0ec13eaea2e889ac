// The guest reads its own memory through the kernel.
#include "../guest.h"
#include <sys/uio.h>

TEST {
    char secret[] = "abcdef", copy[7] = {}, front[2], back[4];
    CHECK(pread(OK(open("/proc/self/mem", O_RDONLY)), copy, 6, (uintptr_t)secret) == 6 && !strcmp(copy, secret));
    struct iovec local[] = {{front, 2}, {back, 4}}, remote = {secret, 6};
    if (SHOW(process_vm_readv(getpid(), local, 2, &remote, 1, 0)) == 6) CHECK(front[1] == 'b' && back[3] == 'f');
}
