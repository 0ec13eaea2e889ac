// The guest gets every descriptor that its limit allows, and can still map and fork.
#include "../guest.h"
#include <sys/resource.h>

int main(void) {
    int file = file_with("file", "text"), last = file;
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}));
    for (int next; (next = dup(file)) >= 0;) last = next;
    CHECK(errno == EMFILE && last == 31);
    puts(OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0)));
    EXITS(CHILD(puts("child")), 0);
}
