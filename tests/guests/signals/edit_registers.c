// What a handler writes to its context takes effect: registers, vectors and the mask.
#include "../guest.h"

HANDLER(edit) {
    ucontext_t *saved = context;
    CHECK(saved->uc_mcontext.fpregs->_xmm[2].element[0] == 5);
    saved->uc_mcontext.fpregs->_xmm[2].element[0] = 6;
    sigaddset(&saved->uc_sigmask, SIGUSR2);
    REGISTER(R11) = 7;
    REGISTER(EFL) |= 1;
}

TEST {
    int vector = 5, r11;
    bool carry;
    handle(SIGTRAP, edit, 0);
    __asm__ volatile("movd %0, %%xmm2; clc; int3; movd %%xmm2, %0; mov %%r11d, %1"
                     : "+r"(vector), "=r"(r11), "=@ccc"(carry) : : "xmm2", "r11", "memory");
    CHECK(vector == 6 && r11 == 7 && carry && is_blocked(SIGUSR2));
}
