// The machine's name and state replay.
#include "../guest.h"
#include <sys/sysinfo.h>
#include <sys/utsname.h>

TEST {
    struct utsname names;
    struct sysinfo state;
    OK(uname(&names));
    OK(sysinfo(&state));
    printf("%s %s %s %ld\n", names.sysname, names.release, names.machine, sysconf(_SC_NPROCESSORS_ONLN));
    OBSERVE(names), OBSERVE(state);
}
