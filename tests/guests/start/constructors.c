// Constructors, ifuncs and exit handlers run in order.
// build: -pie
// build: -static
#include "../guest.h"

static int chosen(void) { return 7; }
static void *choose(void) { return chosen; }
int indirect(void) __attribute__((ifunc("choose")));

__attribute__((constructor)) static void first(void) { puts("constructor"); }
__attribute__((destructor)) static void last(void) { puts("destructor"); }
static void leaving(void) { puts("atexit"); }

int main(void) {
    atexit(leaving);
    CHECK(indirect() == 7);
}
