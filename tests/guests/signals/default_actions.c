// Unhandled signals end the process or are ignored, each as usual.
#include "../guest.h"

TEST {
    int fatal[] = {SIGHUP, SIGTERM, SIGUSR2, SIGPIPE, SIGALRM, SIGSYS, SIGTRAP, SIGKILL, SIGRTMAX};
    for (int i = 0; i < COUNT(fatal); i++) DIES(CHILD(signal(fatal[i], SIG_DFL); raise(fatal[i])), fatal[i]);
    raise(SIGCHLD), raise(SIGURG), raise(SIGWINCH), raise(SIGCONT);
}
