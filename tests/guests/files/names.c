// Files are made, linked, renamed and removed.
#include "../guest.h"

TEST {
    char link_text[] = "........", folder[PAGE];
    OK(mkdir("a folder é", 0700));
    OK(chdir("a folder é"));
    CHECK(strstr(getcwd(folder, sizeof folder), "/a folder é"));
    FAILS(syscall(SYS_getcwd, folder, 2), ERANGE);
    close(OK(creat("first", 0600)));
    OK(link("first", "second"));
    FAILS(renameat2(AT_FDCWD, "first", AT_FDCWD, "second", RENAME_NOREPLACE), EEXIST);
    OK(symlinkat("second", AT_FDCWD, "link"));
    CHECK(readlink("link", link_text, 3) == 3 && readlinkat(AT_FDCWD, "link", link_text + 4, 2) == 2);
    puts(link_text);
    OK(unlink("second"));
    FAILS(access("link", F_OK), ENOENT);
}
