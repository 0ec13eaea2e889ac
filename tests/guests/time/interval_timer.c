// An interval timer reads back what was set, and belongs to the guest alone.
#include "../guest.h"

TEST {
    struct itimerval set = {{5, 0}, {100, 0}}, old = {{1, 1}, {1, 1}}, current;
    OK(setitimer(ITIMER_REAL, &set, &old));
    CHECK(!timerisset(&old.it_value) && !timerisset(&old.it_interval));
    OK(getitimer(ITIMER_REAL, &current));
    CHECK(current.it_interval.tv_sec == 5 && current.it_value.tv_sec > 50 && alarm(0) > 50);
    OBSERVE(current);
}
