// With MSG_TRUNC, TCP counts bytes that it does not write. With MSG_PEEK it keeps them.
#include "../guest.h"

TEST {
    int ends[2];
    char bytes[] = "......";
    tcp_pair(ends);
    put(ends[0], "abcdef");
    CHECK(recv(ends[1], bytes, 4, MSG_TRUNC) == 4), puts(bytes);
    CHECK(recv(ends[1], bytes, 4, MSG_PEEK) == 2), puts(bytes);
    CHECK(gives(ends[1], "ef"));
}
