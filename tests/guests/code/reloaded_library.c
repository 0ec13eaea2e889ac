// Libraries are loaded and unloaded in turn, at the same addresses.
#include "../guest.h"
#include <dlfcn.h>

TEST {
    for (int round = 0; round < 3; round++) {
        void *library = dlopen("libm.so.6", RTLD_LAZY);
        CHECK(((double (*)(double))dlsym(library, "cbrt"))(8) == 2 && dlclose(library) == 0);
        library = dlopen("libgcc_s.so.1", RTLD_NOW);
        CHECK(((int (*)(long))dlsym(library, "__popcountdi2"))(255) == 8 && dlclose(library) == 0);
    }
}
