// A read of inotify events waits for another thread to cause one.
#include "../guest.h"
#include <sys/inotify.h>

TEST {
    struct { struct inotify_event header; char name[64]; } event;
    int events = OK(inotify_init1(0)), watch = OK(inotify_add_watch(events, ".", IN_CREATE));
    LATER(OK(mkdir("made", 0700)));
    OK(read(events, &event, sizeof event));
    CHECK(event.header.wd == watch && event.header.mask == (IN_CREATE | IN_ISDIR) && !strcmp(event.name, "made"));
}
