// A file that is stored in the trace can be changed in memory, discarded, moved and rewritten.
#include "../guest.h"

TEST {
    int file = file_of_pages("file", 32);
    put(file, "!<arch>\nfirst");
    OK(pwrite(file, "third", 5, 2 * PAGE));
    close(file);
    // The recorder copies a file that is younger.
    sleep_ms(20);
    char *memory = OK(mmap(NULL, 2 * PAGE, READ_WRITE, MAP_PRIVATE, OK(open("file", O_RDONLY)), 0));
    memory[8] = 'F', memory[PAGE] = 'x';
    OK(madvise(memory + PAGE, PAGE, MADV_DONTNEED));
    memory = OK(mremap(memory, 2 * PAGE, 3 * PAGE, MREMAP_MAYMOVE));
    CHECK(!strcmp(memory + 8, "First") && !memory[PAGE] && !strcmp(memory + 2 * PAGE, "third"));
    OK(pwrite(OK(open("file", O_WRONLY)), "later", 5, 2 * PAGE));
    // POSIX leaves open which it shows. A replay must show the same.
    observe(memory, 3 * PAGE);
}
