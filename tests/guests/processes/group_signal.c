// A signal for a process group reaches each member.
#include "../guest.h"

TEST {
    pid_t leader = CHILD(pause()), member = CHILD(pause());
    OK(setpgid(leader, leader));
    OK(setpgid(member, leader));
    CHECK(getpgid(member) == leader && getsid(member) == getsid(0));
    OK(killpg(leader, SIGTERM));
    DIES(leader, SIGTERM), DIES(member, SIGTERM);
}
