// A process with one thread can enter namespaces of its own, change its root, and go on.
#include "../guest.h"

int main(void) {
    int file = file_with("file", "text");
    SHOW(unshare(CLONE_NEWUSER));
    SHOW(chroot("."));
    puts(OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0)));
    join(THREAD(puts("thread")));
    EXITS(CHILD(puts("child")), 0);
}
