// Indirect branches made of calls and returns work.
// build: -mindirect-branch=thunk -mfunction-return=thunk -fcf-protection=none
// build: -fcf-protection=full
#include "../guest.h"

NOINLINE static int twice(int value) { return value * 2; }
NOINLINE static int next(int value) { return value + 1; }

TEST {
    int (*volatile steps[])(int) = {twice, next};
    int value = 1;
    for (int i = 0; i < 5000; i++) value = steps[i % 3 == 0](value) % 1009;
    printf("%d\n", value);
}
