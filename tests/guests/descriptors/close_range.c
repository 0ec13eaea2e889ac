// `close_range` closes just its range.
#include "../guest.h"

TEST {
    int file = file_with("file", "");
    for (int i = 10; i < 15; i++) OK(dup2(file, i));
    OK(close_range(11, 12, 0));
    OK(close_range(14, ~0u, 0));
    FAILS(close_range(5, 4, 0), EINVAL);
    for (int i = 10; i < 15; i++) printf("%d\n", fcntl(i, F_GETFD));
}
