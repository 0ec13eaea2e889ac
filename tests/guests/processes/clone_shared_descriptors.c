// With CLONE_FILES, what the child opens is open in the parent.
#include "../guest.h"

static int body(void *unused) { return dup2(file_with("file", "text"), 50), 0; }

TEST {
    EXITS(OK(clone(body, pages(8, READ_WRITE) + 8 * PAGE, CLONE_FILES | SIGCHLD, NULL)), 0);
    CHECK(gives(50, "text"));
    CHECK(!memcmp(OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, 50, 0)), "text", 4));
}
