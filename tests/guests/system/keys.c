// A key in the thread's own keyring reads back.
#include "../guest.h"
#include <linux/keyctl.h>

TEST {
    char payload[16] = {}, description[64] = {};
    long key = SHOW(syscall(SYS_add_key, "user", "sample", "payload", 7, KEY_SPEC_THREAD_KEYRING));
    SHOW(syscall(SYS_keyctl, KEYCTL_READ, key, payload, sizeof payload));
    SHOW(syscall(SYS_keyctl, KEYCTL_DESCRIBE, key, description, sizeof description));
    puts(payload), puts(description);
}
