// A private mapping follows its file in the pages that it has not changed, whoever writes the file.
#include "../guest.h"

TEST {
    int file = file_of_pages("file", 2);
    put(file, "old");
    volatile char *view = OK(mmap(NULL, 2 * PAGE, READ_WRITE, MAP_PRIVATE, OK(open("file", O_RDONLY)), 0));
    view[PAGE] = 'x';
    CHECK(*view == 'o');
    OK(pwrite(file, "new", 3, 0));
    CHECK(*view == 'n');
    EXITS(CHILD(OK(pwrite(file, "child", 5, 0)); OK(pwrite(file, "child", 5, PAGE)); view[PAGE] = 'y'), 0);
    CHECK(*view == 'c' && view[PAGE] == 'x');
    OK(ftruncate(file, 0));
    DIES(CHILD(*view), SIGBUS);
}
