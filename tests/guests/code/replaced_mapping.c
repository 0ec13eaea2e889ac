// Code that is unmapped, mapped over, moved or discarded is forgotten.
#include "../guest.h"

TEST {
    int all = READ_WRITE | PROT_EXEC;
    char *code = pages(1, all), *other = pages(1, all);
    emit_return(code, 1), emit_return(other, 2);
    CHECK(call(code) == 1 && call(other) == 2);
    OK(mremap(other, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code));
    CHECK(call(code) == 2);
    OK(madvise(code, PAGE, MADV_DONTNEED));
    emit_return(code, 3);
    CHECK(call(code) == 3);
    OK(mmap(code, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file_with("file", "\x6a\x04\x58\xc3"), 0));
    CHECK(call(code) == 4);
    OK(munmap(code, PAGE));
    DIES(CHILD(call(code)), SIGSEGV);
}
