/* Crashes and sleeps inside libc, under known callers, on a stack full of stale return addresses.
 */
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used)) static

static char *volatile nowhere;
static volatile size_t length = 100;
static pthread_t reader;

FRAME void litter(int depth) /* NOLINT(misc-no-recursion) */
{
    char text[40];
    if (depth)
        litter(depth - 1);
    snprintf(text, sizeof text, "%d %f", depth, 1.5);
}

FRAME int compare(const void *one, const void *other)
{
    return *nowhere + (one < other);
}

FRAME void handler(int number)
{
    *nowhere = (char)number;
}

FRAME void recurse(void) /* NOLINT(misc-no-recursion) */
{
    char text[40];
    if (snprintf(text, sizeof text, "%zu", length))
        recurse();
}

FRAME void inner(const char *what)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    char bytes[128] = "";
    assert(strcmp(what, "assert") != 0);
    if (!strcmp(what, "abort"))
        abort();
    if (!strcmp(what, "strlen"))
        length = strlen(nowhere);
    if (!strcmp(what, "memcpy"))
        memcpy(nowhere, bytes, length);
    if (!strcmp(what, "printf"))
        snprintf(bytes, sizeof bytes, "%d %s", 1, nowhere + 1);
    if (!strcmp(what, "stdout"))
        printf("%s.\n", nowhere + 1);
    if (!strcmp(what, "qsort"))
        qsort(bytes, 16, 8, compare);
    if (!strcmp(what, "handler") && signal(SIGUSR1, handler) != SIG_ERR)
        raise(SIGUSR1);
    if (!strcmp(what, "overflow"))
        recurse();
    if (!strcmp(what, "read"))
        length = (size_t)read(STDIN_FILENO, bytes, 1);
    if (!strcmp(what, "join"))
        pthread_join(reader, NULL);
    if (!strcmp(what, "sleep"))
        while (nanosleep(&(struct timespec){1000}, NULL) != 0) {
        }
    if (!strcmp(what, "wait") && pthread_mutex_lock(&mutex) == 0)
        while (pthread_cond_wait(&condition, &mutex) == 0) {
        }
}

FRAME void outer(const char *what)
{
    litter(40);
    inner(what);
}

FRAME void *worker(void *what)
{
    outer(what);
    return NULL;
}

static pthread_t start(const char *what)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, worker, (void *)what) != 0)
        exit(2);
    return thread;
}

int main(int argc, char **argv)
{
    const char *kind = argv[1];
    void *result = NULL;
    if (!strcmp(kind, "rest")) {
        reader = start("read");
        start("sleep");
        pthread_t waiter = start("wait");
        puts("ready");
        fflush(stdout);
        outer("join");
        return pthread_cancel(waiter) || pthread_join(waiter, &result) ||
               result != PTHREAD_CANCELED;
    }
    if (argc > 2)
        return pthread_join(start(kind), &result);
    outer(kind);
    return 0;
}
