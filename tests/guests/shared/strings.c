// String instructions move data into, out of and within shared memory, and stop at a fault.
#include "../guest.h"
#include <setjmp.h>

static void move(void *to, const void *from, size_t count) {
    char *end = (char *)to + count;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    CHECK(to == end && count == 0);
}

static sigjmp_buf back;
static volatile greg_t reached;
HANDLER(stop) { reached = REGISTER(RDI), siglongjmp(back, 1); }

TEST {
    char *shared = shared_pages(4, -1), *private = pages(2, READ_WRITE), *cursor = shared + 1;
    size_t count = PAGE / 4;
    EXITS(CHILD(__asm__ volatile("rep stosq" : "+D"(cursor), "+c"(count) : "a"(0x0101010101010101) : "memory")), 0);
    move(private, shared, 2 * PAGE);
    CHECK(private[0] == 0 && private[1] == 1 && private[2 * PAGE - 1] == 1);
    strcpy(private + PAGE, "text");
    move(shared + 2 * PAGE - 2, private + PAGE, 5);
    move(shared + 1, shared, PAGE);
    EXITS(CHILD(CHECK(!strcmp(shared + 2 * PAGE - 2, "text") && !shared[PAGE] && shared[PAGE + 1])), 0);
    count = PAGE;
    __asm__ volatile("repne scasb" : "+D"(cursor), "+c"(count) : "a"(0) : "memory", "cc");
    CHECK(cursor == shared + 2);
    cursor = shared + PAGE + 1, count = -1;
    __asm__ volatile("repne scasb" : "+D"(cursor), "+c"(count) : "a"('x') : "memory", "cc");
    CHECK(cursor == shared + 2 * PAGE + 1 && count == -1 - PAGE);
    handle(SIGSEGV, stop, 0);
    if (!sigsetjmp(back, 1)) move(shared + 3 * PAGE, before_guard() - 100, PAGE);
    CHECK((uintptr_t)reached - (uintptr_t)(shared + 3 * PAGE) <= 100);
    observe(shared, 4 * PAGE);
}
