/* unloading HOW LIBRARY...: loads and unloads each in turn, and then uses the last. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#ifdef LIBRARY
int counter = 1;
int entry(void);

int entry(void)
{
    return counter;
}
#else
static int (*volatile entry)(void);
static const int *volatile counter;

static void *load_and_unload(void *libraries)
{
    for (char **path = libraries; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        if (!library)
            abort();
        entry = (int (*)(void))dlsym(library, "entry");
        counter = dlsym(library, "counter");
        dlclose(library);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc < 3)
        return 2;
    if (strcmp(argv[1], "on_thread") != 0)
        load_and_unload(argv + 2);
    else if (pthread_create(&thread, NULL, load_and_unload, argv + 2) || pthread_join(thread, NULL))
        return 2;
    return strcmp(argv[1], "read") == 0 ? *counter : entry() + 1;
}
#endif
