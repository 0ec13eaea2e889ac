// Recent calls that describe files and mounts write their answers.
#include "../guest.h"

enum { CACHESTAT = 451, STATMOUNT = 457, LISTMOUNT = 458, FILE_GETATTR = 468 };

TEST {
    struct { uint64_t cache[5], mounts[4], mount[128], attributes[3]; } answers = {};
    struct { uint32_t size, spare; uint64_t id, parameter; } request = {24, 0, -1};
    SHOW(syscall(CACHESTAT, file_with("file", "text"), (uint64_t[]){0, 0}, answers.cache, 0));
    SHOW(syscall(LISTMOUNT, &request, answers.mounts, 4, 0));
    request.id = answers.mounts[0], request.parameter = 0x3f;
    SHOW(syscall(STATMOUNT, &request, answers.mount, sizeof answers.mount, 0));
    SHOW(syscall(FILE_GETATTR, AT_FDCWD, "file", answers.attributes, sizeof answers.attributes, 0));
    OBSERVE(answers);
}
