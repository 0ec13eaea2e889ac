// Output counts under any descriptor, and what goes elsewhere under number 1 does not.
#include "../guest.h"

TEST {
    int saved = OK(dup(1));
    OK(dup2(file_with("file", ""), 1));
    put(1, "to the file\n");
    put(saved, "through a copy\n");
    put(OK(fcntl(2, F_DUPFD, 50)), "to stderr\n");
    OK(dup2(saved, 1));
    close(saved);
    put(file_with("other", ""), "to the same number\n");
    put(1, "restored\n");
}
