// The dynamic loader can be run as the program.
#include "../guest.h"

int main(int count, char **arguments) {
    if (count > 1) return puts(arguments[1]), 0;
    OK(execl("/lib64/ld-linux-x86-64.so.2", "ld.so", arguments[0], "loaded", NULL));
}
