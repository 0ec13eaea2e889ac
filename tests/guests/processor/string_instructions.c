// Long `rep` instructions give whole results while signals arrive.
#include "../guest.h"

TEST {
    size_t size = 1 << 18;
    char *from = pages(64, READ_WRITE), *to = pages(64, READ_WRITE);
    handle(SIGALRM, count_signal, 0);
    alarm_every_us(1000);
    for (char byte = 1; signals_counted < 5; byte++) {
        char *source = from, *target = from;
        size_t left = size;
        __asm__ volatile("rep stosb" : "+D"(target), "+c"(left) : "a"(byte) : "memory");
        target = to, left = size;
        __asm__ volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(left) : : "memory");
        CHECK(left == 0 && to[0] == byte && to[size - 1] == byte);
    }
}
