// Bad requests for memory fail as they do natively.
#include "../guest.h"

TEST {
    char *memory = pages(3, READ_WRITE);
    close(file_with("file", "text"));
    FAILS(mmap(NULL, 0, PROT_READ, ANONYMOUS, -1, 0), EINVAL);
    FAILS(mmap(NULL, PAGE, PROT_READ, MAP_ANONYMOUS, -1, 0), EINVAL);
    FAILS(mmap(NULL, 1L << 60, PROT_READ, ANONYMOUS, -1, 0), ENOMEM);
    FAILS(mmap(NULL, -1L, PROT_READ, ANONYMOUS, -1, 0), ENOMEM);
    FAILS(mmap(memory + 1, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), EINVAL);
    FAILS(mmap(memory, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
    FAILS(mmap(memory, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, 99, 0), EBADF);
    FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, open("file", O_RDONLY), 0), EACCES);
    FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open("file", O_WRONLY), 0), EACCES);
    FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open(".", O_RDONLY), 0), ENODEV);
    FAILS(munmap(memory + 1, PAGE), EINVAL);
    FAILS(munmap(memory, 0), EINVAL);
    FAILS(mprotect(memory + 1, PAGE, PROT_READ), EINVAL);
    *(volatile char *)memory = 1;
}
