// A script's interpreter gets the rest of its first line as one argument, even through another script.
#include "../guest.h"

TEST {
    close(file_with("inner", "#!  /bin/echo  one  argument \nignored"));
    close(file_with("outer é", "#!./inner\n"));
    EXITS(CHILD(execl("./inner", "unused", "a", NULL)), 0);
    OK(execl("./outer é", "unused", "b", NULL));
}
