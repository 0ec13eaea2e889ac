// A child lacks MADV_DONTFORK pages, and finds MADV_WIPEONFORK pages empty.
#include "../guest.h"

TEST {
    volatile char *absent = pages(1, READ_WRITE), *wiped = pages(1, READ_WRITE);
    *absent = *wiped = 1;
    OK(madvise((void *)absent, PAGE, MADV_DONTFORK));
    OK(madvise((void *)wiped, PAGE, MADV_WIPEONFORK));
    DIES(CHILD(CHECK(*wiped == 0); *absent), SIGSEGV);
    CHECK(*absent == 1 && *wiped == 1);
}
