// Copies inside the kernel advance the guest's offsets.
#include "../guest.h"
#include <sys/sendfile.h>

TEST {
    int source = file_with("source", "0123456789"), target = file_with("target", "");
    off_t from = 2, to = 0;
    CHECK(copy_file_range(source, &from, target, &to, 3, 0) == 3 && from == 5 && to == 3);
    OK(lseek(target, 0, SEEK_END));
    CHECK(sendfile(target, source, &from, 100) == 5 && from == 10);
    puts(contents("target", NULL));
}
