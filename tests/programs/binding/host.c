/* `host WAY PLUGIN SCENARIO` opens the plugin by "dlopen", "deepbind" or "dlmopen", and calls it.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    int flags = RTLD_LAZY | (strcmp(argv[1], "deepbind") == 0 ? RTLD_DEEPBIND : 0);
    void *plugin = strcmp(argv[1], "dlmopen") == 0 ? dlmopen(LM_ID_NEWLM, argv[2], flags)
                                                   : dlopen(argv[2], flags);
    int (*run)(const char *) = plugin ? dlsym(plugin, "run_scenario") : NULL;
    if (!run) {
        puts(dlerror());
        return 2;
    }
    return run(argv[3]);
}
