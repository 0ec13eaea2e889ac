// Exec closes exactly the descriptors that are marked, and adds none.
#include "../guest.h"

int main(int count, char **arguments) {
    if (count == 1) {
        int kept = file_with("file", "text");
        OK(dup2(kept, 10));
        OK(dup3(kept, 11, O_CLOEXEC));
        OK(execl("/proc/self/exe", "again", "again", NULL));
    }
    CHECK(gives(10, "text"));
    for (int descriptor = 0; descriptor < 64; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) printf("%d\n", descriptor);
}
