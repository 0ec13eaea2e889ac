// A call is left by a throw, and later calls use its stack.
#include <initializer_list>

void count(int from) {
    volatile int tally = from;
    tally = tally + 1; // @tally
    throw 0;
}

void scribble() {
    volatile int junk[64];
    for (volatile int &each : junk)
        each = 99;
}

int main() {
    for (int from : {10, 20}) {
        try {
            count(from);
        } catch (int) {
        }
        scribble();
    }
}
