/*
 * A service with nothing to do. It takes the steps that its arguments name, says "ready", and
 * sleeps. A byte on stdin makes it crash; at the end of stdin it says how many sleeps were cut
 * short.
 */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_int interruptions;
static pthread_barrier_t started;
static void *volatile kept;
static int *volatile nowhere;

static void check(int holds)
{
    if (!holds)
        exit(2);
}

__attribute__((noinline)) static void *idle(void *unused)
{
    pthread_barrier_wait(&started);
    for (;; interruptions++)
        pause();
    return unused;
}

static void start_threads(long count)
{
    pthread_barrier_init(&started, NULL, (unsigned)count + 1);
    for (pthread_t thread; count > 0; count--)
        check(pthread_create(&thread, NULL, idle, NULL) == 0);
    pthread_barrier_wait(&started);
}

static void fill_mebibytes(long count)
{
    check(mmap(NULL, (size_t)count << 20, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
}

static void link_objects(long count)
{
    for (; count > 0; count--) {
        void **object = calloc(1, 40);
        check(object != NULL);
        *object = kept;
        kept = object;
    }
}

static void take_step(char *step)
{
    const char *name = strsep(&step, "=");
    check(step != NULL);
    long count = strtol(step, NULL, 10);
    if (strcmp(name, "threads") == 0)
        start_threads(count);
    else if (strcmp(name, "mebibytes") == 0)
        fill_mebibytes(count);
    else if (strcmp(name, "objects") == 0)
        link_objects(count);
    else
        check(0);
}

__attribute__((noinline)) static void write_to_null(void)
{
    *nowhere = 1;
}

__attribute__((noinline)) static void serve(void)
{
    puts("ready");
    fflush(stdout);
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 3600 * 1000) != 1)
        interruptions++;
    char byte;
    if (read(STDIN_FILENO, &byte, 1) == 1)
        write_to_null();
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        take_step(argv[i]);
    serve();
    printf("%d interruptions\n", interruptions);
}
