// One process becomes eight images in turn.
#include "../guest.h"

int main(int count, char **arguments) {
    char path[] = "/proc/self/exe", *next[10] = {};
    printf("%d\n", count);
    for (int i = 0; i <= count; i++) next[i] = path;
    if (count < 8) OK(execv(path, next));
}
