// Every kind of status call fills its structure.
#include "../guest.h"
#include <sys/statfs.h>

TEST {
    struct { struct stat plain[4]; struct statx extended; struct statfs systems[2]; } answers;
    int file = file_with("file", "text");
    memset(&answers, 0x55, sizeof answers);
    OK(symlink("file", "link"));
    OK(syscall(SYS_stat, "link", &answers.plain[0]));
    OK(syscall(SYS_lstat, "link", &answers.plain[1]));
    OK(syscall(SYS_fstat, file, &answers.plain[2]));
    OK(fstatat(AT_FDCWD, "file", &answers.plain[3], 0));
    OK(statx(file, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &answers.extended));
    OK(statfs(".", &answers.systems[0]));
    OK(fstatfs(file, &answers.systems[1]));
    CHECK(answers.plain[0].st_size == 4 && S_ISLNK(answers.plain[1].st_mode) && answers.extended.stx_size == 4);
    OBSERVE(answers);
}
