// /proc/self/exe is the guest, however it is spelled and used.
// build: -pie
// build: -static
#include "../guest.h"

int main(int count, char **arguments) {
    char by_pid[32], link[PAGE];
    struct stat real, seen;
    sprintf(by_pid, "/proc/%d/exe", getpid());
    const char *names[] = {"/proc/self/exe", "/proc/thread-self/exe", by_pid};
    OK(stat(arguments[0], &real));
    for (int i = 0; i < COUNT(names); i++) {
        link[OK(readlink(names[i], link, sizeof link))] = 0;
        CHECK(!strcmp(link, arguments[0]));
        CHECK(fstat(OK(open(names[i], O_RDONLY)), &seen) == 0 && seen.st_ino == real.st_ino);
        CHECK(stat(names[i], &seen) == 0 && seen.st_ino == real.st_ino);
    }
    CHECK(readlink("/proc/self/exe", link, 3) == 3);
    CHECK(!strcmp(realpath("/proc/self/exe", link), arguments[0]));
}
