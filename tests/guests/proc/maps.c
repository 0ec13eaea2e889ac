// /proc/self/maps shows the guest's mappings with the protections that it asked for, and no others.
#include "../guest.h"

static void expect(const void *address, const char *permissions, const char *name) {
    for (char *line = strtok(contents("/proc/self/maps", NULL), "\n"); line; line = strtok(NULL, "\n")) {
        uintptr_t low, high;
        CHECK(sscanf(line, "%lx-%lx", &low, &high) == 2 && !strstr(line, "backspool-host"));
        if (low <= (uintptr_t)address && (uintptr_t)address < high) return CHECK(strstr(line, permissions) && strstr(line, name));
    }
    CHECK(!"the address is listed");
}

int main(void) {
    char *code = pages(1, READ_WRITE | PROT_EXEC);
    emit_return(code, 1), call(code);
    expect(main, "r-xp", "/maps");
    expect(stdout, "rw-p", "libc.so");
    expect(&code, "rw-p", "[stack]");
    expect(malloc(1), "rw-p", "[heap]");
    expect(code, "rwxp", "");
    expect(shared_pages(1, file_of_pages("file", 1)), "rw-s", "/file");
}
