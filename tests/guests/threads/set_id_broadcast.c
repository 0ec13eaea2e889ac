// `setgid` signals every thread, whether it spins or is blocked, and waits for each.
#include "../guest.h"

TEST {
    THREAD(for (;;) {});
    THREAD(for (;;) pause());
    for (int i = 0; i < 3; i++) OK(setgid(getgid()));
}
