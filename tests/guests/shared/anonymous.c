// A parent reads what its child wrote to shared memory.
#include "../guest.h"

TEST {
    char *memory = shared_pages(2, -1);
    strcpy(memory, "parent");
    EXITS(CHILD(CHECK(!strcmp(memory, "parent")); strcpy(memory + PAGE - 3, "across pages")), 0);
    puts(memory + PAGE - 3);
}
