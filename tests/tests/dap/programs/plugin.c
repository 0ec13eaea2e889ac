// Built as two libraries, and as a program that loads and unloads them in turn.
#include <assert.h>
#include <dlfcn.h>

#ifdef PLUGIN
int PLUGIN(int round) {
    return round + 1; // @serve
}
#else
typedef int (*Function)(int);

static Function run(char *path, char *name, int round) {
    void *plugin = dlopen(path, RTLD_NOW);
    Function function = (Function)dlsym(plugin, name);
    function(round);
    dlclose(plugin);
    return function;
}

int main(int count, char **paths) {
    Function first = run(paths[1], "serve", 0);
    assert(run(paths[2], "other", 1) == first);
    run(paths[1], "serve", 2);
    run(paths[2], "other", 3);
    run(paths[1], "serve", 4);
    dlopen(paths[2], RTLD_NOW);
    assert(run(paths[1], "serve", 5) != first);
}
#endif
