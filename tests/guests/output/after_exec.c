// A new program's output counts under the descriptors that its parent arranged.
#include "../guest.h"

TEST {
    CHECK(system("exec 7>&1 1>&2 2>&7; /bin/echo to stderr; /bin/echo to stdout >&2; /bin/echo lost >/dev/null") == 0);
}
