/* Usage: host PLUGIN FUNCTION. On an old glibc, it is the plugin that brings libpthread. */
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char **argv)
{
    if (argc != 3 || dlerror())
        return 2;
    void *plugin = dlopen(argv[1], RTLD_NOW);
    int (*function)(void) = plugin ? (int (*)(void))dlsym(plugin, argv[2]) : NULL;
    return function ? function() : 3;
}
