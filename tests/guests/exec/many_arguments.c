// Ten thousand arguments arrive whole.
#include "../guest.h"

int main(int count, char **arguments) {
    static char *many[10001];
    if (count > 1) return CHECK(count == 10000 && !strcmp(arguments[9999], "argument 9999")), 0;
    for (int i = 0; i < 10000; i++) OK(asprintf(&many[i], "argument %d", i));
    OK(execv("/proc/self/exe", many));
}
