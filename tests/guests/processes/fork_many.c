// Twenty children run at once, each from a different state of the parent.
#include "../guest.h"

int main(void) {
    int gate[2];
    pid_t children[20];
    OK(pipe(gate));
    for (int i = 0; i < COUNT(children); i++) children[i] = CHILD(close(gate[1]); CHECK(gives(gate[0], "")); _exit(i));
    close(gate[1]);
    for (int i = 0; i < COUNT(children); i++) EXITS(children[i], i);
}
