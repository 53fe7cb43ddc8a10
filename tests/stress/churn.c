/*
 * churn LIBRARY MICROSECONDS HOW VICTIM: keeps libc's locks busy, and crashes after the delay.
 *
 * HOW is "segv", "abort" or "wait". The first two interrupt worker number VICTIM wherever it is,
 * inside malloc, fork or the dynamic linker, and crash there. "wait" is for a signal from outside.
 * With "live", more threads sleep in calls of several kinds, and one that ends early is fatal.
 */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char *library;
static int *volatile nowhere;

static void *do_nothing(void *argument)
{
    return argument;
}

static void churn_threads(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, NULL) == 0)
        pthread_join(thread, NULL);
}

static void churn_heap(void)
{
    static void *volatile blocks[64];
    static size_t turn;
    turn = turn * 1103515245 + 12345;
    size_t index = turn / 65536 % 64;
    free(blocks[index]);
    blocks[index] = malloc(turn / 1024 % 300000 + 1);
}

static void churn_libraries(void)
{
    void *handle = dlopen(library, RTLD_NOW);
    if (!handle)
        _exit(EXIT_FAILURE);
    dlclose(handle);
}

static void churn_processes(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
}

static void (*const chores[])(void) = {churn_threads, churn_threads, churn_heap, churn_libraries,
                                       churn_processes};
enum {
    WORKER_COUNT = sizeof chores / sizeof *chores
};

static void *work(void *chore)
{
    for (;;)
        ((void (*)(void))chore)();
    return NULL;
}

static long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void *keep_sleeping(void *call)
{
    int epoll = epoll_create1(0);
    for (int ms = 1;; ms = ms % 29 + 3) {
        long start = now_us();
        int result = *(char *)call == 'e'   ? epoll_wait(epoll, &(struct epoll_event){0}, 1, ms)
                     : *(char *)call == 'p' ? poll(NULL, 0, ms)
                                            : usleep(ms * 1000);
        if (result != 0 || now_us() - start < ms * 1000L) {
            dprintf(STDERR_FILENO, "%s of %d ms gave %d after %ld us\n", (char *)call, ms, result,
                    now_us() - start);
            _exit(EXIT_FAILURE);
        }
    }
}

static void crash_here(int number)
{
    if (number == SIGUSR1)
        *nowhere = 1;
    abort();
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return EXIT_FAILURE;
    library = argv[1];
    signal(SIGUSR1, crash_here);
    signal(SIGUSR2, crash_here);
    pthread_t workers[WORKER_COUNT];
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        if (pthread_create(&workers[i], NULL, work, (void *)chores[i]) != 0)
            return EXIT_FAILURE;
    }

    usleep((useconds_t)strtoul(argv[2], NULL, 10));
    static const char *const calls[] = {"epoll_wait", "poll", "usleep"};
    bool lives = strcmp(argv[3], "live") == 0;
    for (size_t i = 0; lives && i < sizeof calls / sizeof *calls; i++)
        pthread_create(&(pthread_t){0}, NULL, keep_sleeping, (void *)calls[i]);
    if (lives || strcmp(argv[3], "wait") == 0)
        close(STDOUT_FILENO);
    else
        pthread_kill(workers[strtoul(argv[4], NULL, 10) % WORKER_COUNT],
                     strcmp(argv[3], "segv") == 0 ? SIGUSR1 : SIGUSR2);
    pause();
    return EXIT_FAILURE;
}
