// The C library finds the bounds of the stack, which for the first thread it reads from /proc.
#include "../guest.h"

TEST {
    pthread_attr_t attributes;
    char *low;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    pthread_attr_getstack(&attributes, (void **)&low, &size);
    CHECK(low < (char *)&size && (char *)&size < low + size && size > 1 << 20);
}
