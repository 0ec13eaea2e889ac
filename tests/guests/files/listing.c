// A folder is listed in several batches, by the new call and the old.
#include "../guest.h"

TEST {
    char name[16], entries[300];
    for (int i = 0; i < 30; i++) sprintf(name, "file %d", i), close(file_with(name, ""));
    int calls[] = {SYS_getdents64, SYS_getdents};
    for (int i = 0; i < COUNT(calls); i++) {
        int folder = OK(open(".", O_RDONLY | O_DIRECTORY));
        long total = 0;
        for (long got; (got = OK(syscall(calls[i], folder, entries, sizeof entries))); total += got) OBSERVE(entries);
        printf("%ld\n", total);
    }
}
