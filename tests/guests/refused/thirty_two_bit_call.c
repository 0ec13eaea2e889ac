// A 32-bit system call is refused, or faults as on a kernel without them. It never runs unseen.
#include "../guest.h"

TEST {
    int status = reap(CHILD({
        int result = 20;
        __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11");
        CHECK(result == (is_recorded() ? -ENOSYS : getpid()));
    }));
    CHECK(status == 0 || WTERMSIG(status) == SIGSEGV);
}
