// A file that is mapped shared and read-only changes under the guest.
#include "../guest.h"

TEST {
    close(file_with("file", "old"));
    char *view = OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, open("file", O_RDONLY), 0));
    puts(view);
    CHECK(system("printf new 1<> file") == 0);
    puts(view);
}
