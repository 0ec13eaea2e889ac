// UndefinedBehaviorSanitizer reports an overflow and carries on.
// build: -fsanitize=undefined
#include "../guest.h"

int main(int count, char **arguments) {
    volatile int largest = INT32_MAX;
    printf("%d\n", largest + count);
}
