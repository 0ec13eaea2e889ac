// The recorder's own handlers, mask and signal stack do not show.
#include "../guest.h"

int main(void) {
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action)) continue;
        if (action.sa_handler != SIG_DFL || is_blocked(number)) printf("%d is not as usual\n", number);
    }
    stack_t stack;
    OK(sigaltstack(NULL, &stack));
    CHECK(stack.ss_flags == SS_DISABLE);
    FAILS(wait(NULL), ECHILD);
}
