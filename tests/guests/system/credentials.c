// Users, groups and capabilities read as they do natively.
#include "../guest.h"
#include <linux/capability.h>

TEST {
    uid_t users[3] = {-1, -1, -1};
    gid_t groups[3 + 64] = {-1, -1, -1};
    struct __user_cap_header_struct header = {};
    struct __user_cap_data_struct sets[2];
    OK(getresuid(users, users + 1, users + 2));
    OK(getresgid(groups, groups + 1, groups + 2));
    CHECK(getgroups(64, groups + 3) == getgroups(0, NULL) && users[2] == geteuid() && groups[0] == getgid());
    FAILS(syscall(SYS_capget, &header, sets), EINVAL);
    OK(syscall(SYS_capget, &header, sets));
    printf("%x %x %x\n", header.version, sets[0].effective, sets[1].permitted);
    OBSERVE(groups);
}
