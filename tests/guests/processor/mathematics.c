// The maths library gives the same bits as natively.
// build: -lm
#include "../guest.h"
#include <math.h>

TEST {
    for (volatile double x = 0.25; x < 3; x += 0.75)
        printf("%a %a %a %La %a\n", sin(x), exp(x), pow(x, 2.5), logl(x), fma(x, x, 1));
}
