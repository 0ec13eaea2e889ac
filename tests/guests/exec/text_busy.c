// A running program cannot be written, and a file that is open for writing cannot be run.
#include "../guest.h"
#include <sys/sendfile.h>
#include <sys/utsname.h>

int main(int count, char **arguments) {
    if (count > 1) return put(1, "running"), !gives(0, "");
    int copy = file_with("copy", ""), self = OK(open("/proc/self/exe", O_RDONLY)), input[2], output[2];
    while (OK(sendfile(copy, self, NULL, 1 << 20))) {}
    struct utsname system;
    uname(&system);
    if (strverscmp(system.release, "6.12") >= 0) FAILS(execl("copy", "copy", "child", NULL), ETXTBSY);
    close(copy);
    OK(pipe2(input, O_CLOEXEC)), OK(pipe2(output, O_CLOEXEC));
    pid_t child = CHILD(dup2(input[0], 0); dup2(output[1], 1); OK(execl("copy", "copy", "child", NULL)));
    CHECK(gives(output[0], "running"));
    SHOW(open("copy", O_WRONLY | O_CREAT | O_EXCL | O_TRUNC, 0700));
    FAILS(open("copy", O_RDWR), ETXTBSY);
    FAILS(open("copy", O_WRONLY | O_TRUNC), ETXTBSY);
    FAILS(truncate("copy", 0), ETXTBSY);
    close(input[1]);
    EXITS(child, 0);
    OK(open("copy", O_WRONLY | O_TRUNC));
}
