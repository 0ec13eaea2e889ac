// A sealed memory file can be neither written nor mapped for writing.
#include "../guest.h"

TEST {
    int memory = OK(memfd_create("sealed", MFD_ALLOW_SEALING));
    put(memory, "fixed");
    OK(fcntl(memory, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK));
    CHECK(fcntl(memory, F_GET_SEALS) == (F_SEAL_WRITE | F_SEAL_SHRINK));
    FAILS(write(memory, "x", 1), EPERM);
    FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, memory, 0), EPERM);
    puts(OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, memory, 0)));
}
