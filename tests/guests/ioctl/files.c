// Requests on files write sizes, flags and a list of extents.
#include "../guest.h"
#include <linux/fiemap.h>
#include <linux/fs.h>

TEST {
    struct { int unread, block, flags; struct fsxattr attributes; struct fiemap map; struct fiemap_extent extents[2]; } answers = {
        .map = {.fm_length = -1, .fm_flags = FIEMAP_FLAG_SYNC, .fm_extent_count = 2}};
    int file = file_with("file", "text");
    CHECK(ioctl(file, FIONREAD, &answers.unread) == 0 && answers.unread == 4);
    CHECK(ioctl(file, FIOCLEX) == 0 && fcntl(file, F_GETFD) == FD_CLOEXEC);
    SHOW(ioctl(file, FIGETBSZ, &answers.block));
    SHOW(ioctl(file, FS_IOC_GETFLAGS, &answers.flags));
    SHOW(ioctl(file, FS_IOC_FSGETXATTR, &answers.attributes));
    SHOW(ioctl(file, FS_IOC_FIEMAP, &answers.map));
    SHOW(ioctl(file_with("clone", ""), FICLONE, file));
    FAILS(ioctl(file, BLKGETSIZE64, &answers), ENOTTY);
    OBSERVE(answers);
}
