// A program of the system's runs with an empty environment.
#include "../guest.h"

TEST {
    OK(execve("/usr/bin/env", (char *[]){"env", "-i", "/bin/echo", "hello", NULL}, NULL));
}
