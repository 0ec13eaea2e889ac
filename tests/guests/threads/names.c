// A thread's name is inherited, set and read, by itself and by others.
#include "../guest.h"
#include <sys/prctl.h>

int main(void) {
    static char name[16];
    OK(prctl(PR_GET_NAME, name));
    CHECK(!strcmp(name, "names"));
    OK(prctl(PR_SET_NAME, "a name that is too long"));
    join(THREAD(OK(prctl(PR_GET_NAME, name))));
    CHECK(!strcmp(name, "a name that is "));
    pthread_t other = THREAD(pause());
    CHECK(pthread_setname_np(other, "other") == 0 && pthread_getname_np(other, name, 16) == 0);
    CHECK(!strcmp(name, "other"));
}
