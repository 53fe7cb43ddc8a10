/* Portable enough for musl and the sanitizers. It crashes on a thread if given an argument. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

static int *volatile nowhere;

static void *work(void *crash)
{
    if (crash)
        *nowhere = 1; /* @small_bug */
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (signal(SIGTRAP, SIG_DFL) != SIG_DFL ||
        pthread_create(&thread, NULL, work, argc > 1 ? argv : NULL) || pthread_join(thread, NULL))
        return 2;
    puts("healthy");
    return 0;
}
