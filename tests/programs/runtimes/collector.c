/*
 * Boehm's collector beside a Go library, whose path is the argument. Go adds SA_ONSTACK to the
 * collector's handlers, which must still find each thread on its own stack.
 */
#define GC_THREADS
#include <dlfcn.h>
#include <gc.h>
#include <stdio.h>

static int (*call_go)(void);

static void *allocate(void *unused)
{
    for (int i = 0; i < 500000; i++) {
        if (!GC_MALLOC(48))
            return unused;
    }
    return &call_go;
}

int main(int argc, char **argv)
{
    GC_INIT();
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    call_go = library ? dlsym(library, "RecoverOften") : NULL;
    if (!call_go)
        return 2;
    pthread_t threads[2];
    void *results[2] = {0};
    /* Go finishes its start, and changes the handlers, on a thread of its own. */
    pthread_create(&threads[0], NULL, (void *(*)(void *))(void *)call_go, NULL);
    pthread_join(threads[0], NULL);
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, allocate, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], &results[i]);
    printf("%d\n", results[0] && results[1] ? call_go() : 0);
    return 0;
}
