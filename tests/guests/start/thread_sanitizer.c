// ThreadSanitizer accepts the address map.
// build: -fsanitize=thread
// build: -fsanitize=thread -no-pie
#include "../guest.h"

static int shared;

int main(void) {
    join(THREAD(shared = 1));
    printf("%d\n", shared);
}
