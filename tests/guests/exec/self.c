// A program runs itself again, with new arguments and environment.
// build: -pie
// build: -static
// build: -no-pie
#include "../guest.h"

int main(int count, char **arguments) {
    if (count == 1) OK(execve("/proc/self/exe", (char *[]){"renamed", "", "two words é", NULL}, (char *[]){"ONLY=this", "odd", NULL}));
    for (char **word = arguments; *word; word++) puts(*word);
    for (char **word = environ; *word; word++) puts(*word);
}
