// A large file that is mapped private and read-only shows what other processes do to it.
#include "../guest.h"

enum { PAGES = 512, LAST = (PAGES - 1) * PAGE };

TEST {
    int file = file_of_pages("file", PAGES);
    OK(pwrite(file, "old", 3, LAST));
    close(file);
    sleep_ms(20);
    volatile char *view = OK(mmap(NULL, PAGES * PAGE, PROT_READ, MAP_PRIVATE, OK(open("file", O_RDONLY)), 0));
    CHECK(view[LAST] == 'o');
    pid_t writer = CHILD(OK(pwrite(OK(open("file", O_WRONLY)), "new", 3, LAST)));
    while (view[LAST] != 'n') {}
    EXITS(writer, 0);
    EXITS(CHILD(put(file_with("file", ""), "short")), 0);
    CHECK(!strcmp((char *)view, "short"));
    DIES(CHILD(view[LAST]), SIGBUS);
}
