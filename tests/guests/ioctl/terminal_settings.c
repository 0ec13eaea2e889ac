// A terminal's settings and size read back.
#include "../guest.h"
#include <termios.h>

TEST {
    int ends[2], number = -1, discipline = -1;
    struct termios settings;
    struct winsize size;
    terminal_pair(ends);
    CHECK(isatty(ends[1]) && !isatty(0));
    OK(tcgetattr(ends[1], &settings));
    cfmakeraw(&settings);
    OK(tcsetattr(ends[1], TCSADRAIN, &settings));
    OK(tcgetattr(ends[1], &settings));
    OK(ioctl(ends[0], TIOCSWINSZ, &(struct winsize){24, 80}));
    OK(ioctl(ends[1], TIOCGWINSZ, &size));
    OK(ioctl(ends[0], TIOCGPTN, &number));
    OK(ioctl(ends[1], TIOCGETD, &discipline));
    CHECK(!(settings.c_lflag & ECHO) && size.ws_col == 80 && number >= 0 && discipline == 0);
}
