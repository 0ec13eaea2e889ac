// Extended attributes are read by path, by descriptor and through a structure.
#include "../guest.h"
#include <sys/xattr.h>

enum { GETXATTRAT = 464, LISTXATTRAT = 465 };

TEST {
    int file = file_with("file", "");
    char answers[5][16] = {};
    struct { char *value; uint32_t size, flags; } request = {answers[3], 16};
    SHOW(fsetxattr(file, "user.colour", "green", 5, 0));
    SHOW(getxattr("file", "user.colour", NULL, 0));
    SHOW(lgetxattr("file", "user.colour", answers[0], 2));
    SHOW(fgetxattr(file, "user.colour", answers[1], 16));
    SHOW(listxattr("file", answers[2], 16));
    SHOW(syscall(GETXATTRAT, AT_FDCWD, "file", 0, "user.colour", &request, sizeof request));
    SHOW(syscall(LISTXATTRAT, AT_FDCWD, "file", 0, answers[4], 16));
    for (int i = 0; i < COUNT(answers); i++) puts(answers[i]);
}
