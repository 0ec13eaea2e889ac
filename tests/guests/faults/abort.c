// `abort` ends the process even if the handler returns.
// status: 134
#include "../guest.h"

HANDLER(say) { put(1, "handled\n"); }

TEST {
    handle(SIGABRT, say, 0);
    abort();
}
