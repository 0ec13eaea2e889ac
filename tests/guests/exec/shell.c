// A shell runs a pipeline with redirections and a subshell.
#include "../guest.h"

TEST {
    char line[32];
    FILE *shell = popen("echo hello > file; (cat file; echo $((6 * 7))) | tr a-z A-Z; exit 2", "r");
    while (fgets(line, sizeof line, shell)) fputs(line, stdout);
    CHECK(pclose(shell) == 2 << 8);
}
