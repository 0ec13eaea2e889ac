// The auxiliary vector describes the guest, not the recorder.
// build: -pie
// build: -static
#include "../guest.h"
#include <elf.h>
#include <sys/auxv.h>

extern const Elf64_Ehdr __ehdr_start;
extern char _start[];

int main(int count, char **arguments) {
    CHECK(getauxval(AT_ENTRY) == (uintptr_t)_start);
    CHECK(getauxval(AT_PHDR) == (uintptr_t)&__ehdr_start + __ehdr_start.e_phoff);
    CHECK(getauxval(AT_PHNUM) == __ehdr_start.e_phnum);
    CHECK(getauxval(AT_PAGESZ) == PAGE && getauxval(AT_UID) == getuid() && !getauxval(AT_SECURE));
    CHECK(!strcmp((char *)getauxval(AT_EXECFN), arguments[0]));
    CHECK(!strcmp((char *)getauxval(AT_PLATFORM), "x86_64"));
    observe((void *)getauxval(AT_RANDOM), 16);
}
