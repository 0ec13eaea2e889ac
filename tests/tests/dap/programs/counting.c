// One line with two statements, run very often.
int main(void) {
    int first = 0, second = 0;
    for (int count = 0; count < 2000000; count++) {
        first++; second++; // @both
    }
    return first - second;
}
