/* A plugin that uses signals and threads, for host.c. */
#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static int *volatile nowhere;
static volatile int depth;
static pthread_key_t key;

__attribute__((noinline)) static void *fault(void *unused)
{
    *nowhere = 1; /* @plugin_fault */
    return unused;
}

static void *block_and_fault(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    return fault(unused);
}

__attribute__((noinline)) static void *recurse(void *unused)
{
    if (depth++ >= 0)
        recurse(unused);
    depth--;
    return unused;
}

/* Each of these goes wrong in a thread that another copy of libc has set up. */
static void *use_thread_state(void *unused)
{
    depth += isalpha('a' + depth % 2) && !pthread_getspecific(key);
    pthread_exit(unused);
}

static void on_thread(void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, NULL);
}

static void ignore(int number)
{
    (void)number;
}

static long mapped_pages(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "re");
    return fscanf(file, "%ld", &pages) + fclose(file) == 1 ? pages : 0;
}

static void stay_healthy(void)
{
    pthread_key_create(&key, NULL);
    on_thread(use_thread_state);
    long before = mapped_pages();
    for (int i = 1; i < 500; i++)
        on_thread(use_thread_state);
    printf("%d threads, and it grew: %d\n", depth, mapped_pages() - before > 500);
    errno = 0;
    int result = sigaction(SIGKILL, &(struct sigaction){.sa_handler = ignore}, NULL);
    printf("sigaction %d %d\n", result, errno);
    errno = 0;
    result = signal(SIGSTOP, ignore) == SIG_ERR;
    printf("signal %d %d, default %d\n", result, errno, signal(SIGSEGV, ignore) == SIG_DFL);
    fflush(stdout);
}

int run_scenario(const char *scenario);

int run_scenario(const char *scenario)
{
    if (strcmp(scenario, "restore") == 0 && signal(SIGSEGV, signal(SIGSEGV, ignore)) == ignore)
        fault(NULL);
    if (strcmp(scenario, "block") == 0)
        on_thread(block_and_fault);
    if (strcmp(scenario, "overflow") == 0)
        on_thread(recurse);
    stay_healthy();
    return 0;
}
