// A fault inside `rep movsb` shows the part that was done, and the copy resumes.
#include "../guest.h"

static char *guard;

HANDLER(open_page) {
    CHECK(REGISTER(RCX) >= 100 && REGISTER(RDI) + REGISTER(RCX) == (greg_t)guard + 100);
    OK(mprotect(guard, PAGE, READ_WRITE));
}

TEST {
    char bytes[300], *source = bytes, *target = (guard = before_guard()) - 200;
    size_t left = sizeof bytes;
    memset(bytes, 7, sizeof bytes);
    handle(SIGSEGV, open_page, 0);
    __asm__ volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(left) : : "memory");
    CHECK(!memcmp(guard - 200, bytes, sizeof bytes));
}
