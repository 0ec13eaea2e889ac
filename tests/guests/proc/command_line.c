// /proc/self/cmdline and environ show the guest's own strings, as they are now.
#include "../guest.h"

int main(int count, char **arguments) {
    size_t length;
    CHECK(!strcmp(contents("/proc/self/cmdline", &length), arguments[0]) && length == strlen(arguments[0]) + 1);
    arguments[0][0] = '!';
    CHECK(*contents("/proc/self/cmdline", NULL) == '!');
    CHECK(!strcmp(contents("/proc/self/environ", NULL), environ[0]));
    CHECK(!strcmp(contents("/proc/self/comm", NULL), "command_line\n"));
}
