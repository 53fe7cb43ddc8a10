/* Crashes that only the hook's interposers can get reported, for host.c. */
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

int overflow(void);
int masked(void);
int timer(void);

static int *volatile nowhere;

static int recurse(int depth) /* NOLINT(misc-no-recursion) */
{
    volatile int frame[64] = {depth};
    return nowhere ? 0 : recurse(depth + 1) + frame[0];
}

static void *overflow_stack(void *unused)
{
    recurse(0);
    return unused;
}

static void *idle(void *unused)
{
    return unused;
}

static int run_thread(void *(*start)(void *))
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    pthread_t thread;
    return pthread_create(&thread, &attributes, start, NULL) || pthread_join(thread, NULL);
}

/* The loader's lock is held until this thread has ended. */
__attribute__((constructor)) static void wait_for_a_thread(void)
{
    run_thread(idle);
}

int overflow(void)
{
    return run_thread(overflow_stack);
}

__attribute__((noinline)) static void crash(union sigval unused)
{
    (void)unused;
    *nowhere = 1;
}

int masked(void)
{
    sigset_t all;
    sigfillset(&all);
    if (pthread_sigmask(-1, &all, NULL) > 0 && pthread_sigmask(SIG_BLOCK, &all, NULL) == 0)
        crash((union sigval){0});
    return 1;
}

int timer(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = crash};
    timer_t id;
    if (timer_create(CLOCK_MONOTONIC, &event, &id) == 0 &&
        timer_settime(id, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL) == 0)
        sleep(20);
    return 1;
}
