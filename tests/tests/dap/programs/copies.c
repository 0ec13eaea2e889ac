// Two values are copied from place to place before the program fails.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct parcel {
    long padding[5];
    int sum;
    char byte;
} first, second, last;
volatile size_t size = sizeof first;

__attribute__((noipa)) void store(int sum) {
    first.sum = sum;
}

__attribute__((noipa)) void pass_on(void) {
    last = second; // @last
}

int main(int count, char **arguments) {
    int ends[2];
    if (pipe(ends) || write(ends[1], "x", 1) != 1)
        return 1;
    if (read(ends[0], &first.byte, 1) != 1) // @read
        return 1;
    store(count * 1234567); // @compute
    memcpy(&second, &first, size); // @memcpy
    pass_on();
    abort();
}
