// `name_to_handle_at` stores the size that it needs, even as it fails.
#include "../guest.h"

TEST {
    struct { struct file_handle header; char bytes[MAX_HANDLE_SZ]; } name = {};
    int mount = 0;
    SHOW(name_to_handle_at(AT_FDCWD, ".", &name.header, &mount, 0));
    printf("%u\n", name.header.handle_bytes);
    SHOW(name_to_handle_at(AT_FDCWD, ".", &name.header, &mount, 0));
    OBSERVE(name), OBSERVE(mount);
}
