// A large write waits for another thread to read it all.
#include "../guest.h"

static int ends[2];
static unsigned char sent[1 << 19];

TEST {
    OK(pipe(ends));
    for (size_t i = 0; i < sizeof sent; i++) sent[i] = i / 1000;
    pthread_t reader = LATER({
        unsigned char bytes[1 << 15];
        for (size_t done = 0, got; done < sizeof sent; done += got)
            CHECK((got = OK(read(ends[0], bytes, sizeof bytes))) && !memcmp(bytes, sent + done, got));
    });
    CHECK(write(ends[1], sent, sizeof sent) == sizeof sent);
    join(reader);
}
