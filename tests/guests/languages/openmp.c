// An OpenMP team shares a loop.
// build: -fopenmp
#include "../guest.h"

int main(void) {
    long total = 0;
#pragma omp parallel for reduction(+ : total) num_threads(4) schedule(dynamic, 100)
    for (int i = 0; i < 10000; i++) total += i;
    CHECK(total == 49995000);
}
