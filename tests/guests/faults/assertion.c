// A failed assertion prints and aborts.
// status: 134
#include "../guest.h"
#include <assert.h>

TEST {
    assert(getpid() == 0);
}
