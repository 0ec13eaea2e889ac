// A private mapping shows later writes to its file, in pages that it has not changed.
#include "../guest.h"

TEST {
    int file = file_with("file", "old");
    volatile char *view = OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0));
    CHECK(*view == 'o');
    put(file, "new");
    // POSIX leaves open which it shows. A replay must show the same.
    observe(view, 3);
}
