// A program runs from a descriptor, from a folder's descriptor, and from memory.
#include "../guest.h"
#include <sys/sendfile.h>

TEST {
    char *words[] = {"echo", "hello", NULL};
    int program = OK(open("/bin/echo", O_RDONLY | O_CLOEXEC)), copy = OK(memfd_create("copy", MFD_CLOEXEC));
    while (OK(sendfile(copy, program, NULL, 1 << 20))) {}
    EXITS(CHILD(OK(fexecve(program, words, environ))), 0);
    EXITS(CHILD(OK(execveat(open("/bin", O_PATH), "echo", words, environ, 0))), 0);
    EXITS(CHILD(OK(fexecve(copy, words, environ))), 0);
}
