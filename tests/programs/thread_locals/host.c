/* Arguments are pairs of a library and a number for it. Each is unloaded, but the last crashes. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

static void *visit(void *argument)
{
    static __thread volatile _Alignas(64) char aligned[3];
    aligned[0] = 'h';
    for (char **words = argument; *words; words += 2) {
        void *library = dlopen(words[0], RTLD_NOW);
        void (*count)(int, int *);
        int result = aligned[0] == 0;
        *(void **)&count = dlsym(library, "count");
        count(atoi(words[1]), words[2] ? &result : NULL);
        dlclose(library);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    return argc < 3 || pthread_create(&thread, NULL, visit, argv + 1) || pthread_join(thread, NULL);
}
