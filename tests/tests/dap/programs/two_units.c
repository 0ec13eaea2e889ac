// Built as two units, of which the first is to have its debug info damaged.
#include <stdlib.h>

struct pair { int left, right; };
int damaged(struct pair *pair);
int sound(int sum);

#ifdef DAMAGED
int damaged(struct pair *pair) {
    int sum = pair->left + pair->right;
    return sound(sum) + 1;
}
#else
int sound(int sum) {
    int twice = sum * 2; // @twice
    abort(); // @abort
}

int main(void) {
    struct pair pair = {3, 4}; // @pair
    return damaged(&pair); // @call
}
#endif
