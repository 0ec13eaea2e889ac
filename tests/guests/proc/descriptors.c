// /proc/self/fd lists the guest's descriptors alone, and new ones take the lowest number.
#include "../guest.h"
#include <dirent.h>

TEST {
    CHECK(file_with("file", "text") == 3);
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));) puts(entry->d_name);
    CHECK(gives(OK(open("/proc/self/fd/3", O_RDONLY)), "text"));
}
