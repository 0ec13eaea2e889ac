// A file that is rewritten between two mappings shows each version in turn.
#include "../guest.h"

TEST {
    for (char text[] = "a"; *text < 'e'; ++*text) {
        int file = file_with("file", text);
        char *memory = OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0));
        CHECK(*memory == *text);
        OK(munmap(memory, PAGE));
        close(file);
    }
}
