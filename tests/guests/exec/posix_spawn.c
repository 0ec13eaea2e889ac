// `posix_spawn` applies its actions, and reports a failed exec through shared memory.
// build: -pie
// build: -static
#include "../guest.h"
#include <spawn.h>

TEST {
    int ends[2];
    pid_t child;
    posix_spawn_file_actions_t actions;
    OK(pipe(ends));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], 1);
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);
    CHECK(posix_spawnp(&child, "echo", &actions, NULL, (char *[]){"echo", "spawned", NULL}, environ) == 0);
    CHECK(gives(ends[0], "spawned\n"));
    EXITS(child, 0);
    CHECK(posix_spawn(&child, "missing", NULL, NULL, (char *[]){"missing", NULL}, environ) == ENOENT);
}
