// Kind: file race
// Two build steps each read a number from a file and write back the next one.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

static void bump(const char *path) {
    int file = open(path, O_RDWR), number = 0;
#ifdef CORRECTED
    flock(file, LOCK_EX);
#endif
    pread(file, &number, sizeof number, 0); // FAULT
    number++;
    pwrite(file, &number, sizeof number, 0); // FAULT
    close(file);
}

int main(void) {
    char path[] = "build-number-XXXXXX";
    int file = mkstemp(path), number = 0;
    for (int step = 0; step < 2; step++) {
        if (fork() == 0) {
            usleep(step * 3000);
            bump(path);
            _exit(0);
        }
    }
    while (wait(NULL) > 0) {}
    pread(file, &number, sizeof number, 0);
    unlink(path);
    if (number != 2) {
        fprintf(stderr, "the build number is %d after two steps\n", number);
        return 1;
    }
}
