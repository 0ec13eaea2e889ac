// Built twice: as a library, and as a program that loads and unloads it again and again.
#include <dlfcn.h>

#ifdef PLUGIN
int serve(int round) {
    return round + 1; // @serve
}
#else
int main(int count, char **arguments) {
    for (int round = 0; round < 3; round++) {
        void *plugin = dlopen(arguments[1], RTLD_NOW);
        ((int (*)(int))dlsym(plugin, "serve"))(round);
        dlclose(plugin);
    }
}
#endif
