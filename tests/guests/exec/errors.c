// An exec that cannot work says why, and the program goes on.
#include "../guest.h"

TEST {
    char *none[] = {"none", NULL};
    close(file_with("garbage", "not a program"));
    close(file_with("truncated", "\177ELF"));
    close(file_with("orphan", "#!/no/such/interpreter\n"));
    close(file_with("loop", "#!./loop\n"));
    close(OK(open("plain", O_CREAT, 0600)));
    FAILS(execv("missing", none), ENOENT);
    FAILS(execv("garbage", none), ENOEXEC);
    FAILS(execv("truncated", none), ENOEXEC);
    FAILS(execv("orphan", none), ENOENT);
    FAILS(execv("loop", none), ELOOP);
    FAILS(execv("plain", none), EACCES);
    FAILS(execv(".", none), EACCES);
    FAILS(execv("plain/below", none), ENOTDIR);
    FAILS(execv(before_guard(), none), EFAULT);
    FAILS(execv("/bin/true", (char **)before_guard()), EFAULT);
}
