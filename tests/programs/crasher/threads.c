/* Modifiers that add threads, or move the remaining steps to one. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

enum {
    STACK_SIZE = 256 * 1024,
    RACERS_MAX = 64
};

static sem_t parked;
static pid_t parked_tid;

static pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, &attributes, function, argument) == 0); /* @start_thread */
    return thread;
}

/* Returns at once where there is no /proc. */
static void await_state(pid_t tid, char state)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", getpid(), tid);
    for (FILE *file; (file = fopen(path, "re")); sched_yield()) {
        char line[128] = "";
        const char *name_end = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
        fclose(file);
        if (name_end && name_end[2] == state)
            return;
    }
}

OPAQUE void park(void)
{
    parked_tid = gettid();
    sem_post(&parked);
    for (;;)
        pause();
}

void start_parked_thread(const char *name, void *(*function)(void *), void *argument)
{
    sem_init(&parked, 0, 0);
    pthread_setname_np(start_thread(function, argument), name);
    REQUIRE(TEMP_FAILURE_RETRY(sem_wait(&parked)) == 0);
    await_state(parked_tid, 'S');
}

OPAQUE static void *worker_main(void *mask)
{
    pthread_sigmask(SIG_BLOCK, mask, NULL);
    park(); /* @worker_main */
}

static void start_workers(int count, sigset_t *mask)
{
    for (int i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "worker-%d", i);
        start_parked_thread(name, worker_main, mask);
    }
}

STEP(with_workers)
{
    start_workers(atoi(argument), NULL);
    proceed(rest);
}

STEP(with_masked_workers)
{
    sigset_t everything;
    sigfillset(&everything);
    start_workers(atoi(argument), &everything);
    proceed(rest);
}

static _Atomic int churned;

OPAQUE static void *short_lived(void *nothing)
{
    churned++;
    return nothing;
}

OPAQUE static void *churn_main(UNUSED void *nothing)
{
    for (;;) {
        pthread_detach(start_thread(short_lived, NULL));
        pthread_join(start_thread(short_lived, NULL), NULL);
    }
    return NULL;
}

STEP(with_thread_churn)
{
    start_thread(churn_main, NULL);
    while (churned < 20)
        sched_yield();
    proceed(rest);
}

OPAQUE static void *thread_main(void *rest)
{
    pthread_setname_np(pthread_self(), "victim");
    proceed(rest);
    return NULL;
}

STEP(on_thread)
{
    pthread_join(start_thread(thread_main, rest), NULL);
}

static pthread_barrier_t starting_line;

OPAQUE static void *racer_main(void *rest)
{
    pthread_barrier_wait(&starting_line);
    proceed(rest);
    return NULL;
}

/* That many threads run the remaining steps at the same moment. */
STEP(on_racing_threads)
{
    int count = atoi(argument);
    REQUIRE(count <= RACERS_MAX && pthread_barrier_init(&starting_line, NULL, count + 1) == 0);
    pthread_t racers[RACERS_MAX];
    for (int i = 0; i < count; i++)
        racers[i] = start_thread(racer_main, rest);
    pthread_barrier_wait(&starting_line);
    for (int i = 0; i < count; i++)
        pthread_join(racers[i], NULL);
}

OPAQUE static void *survivor_main(void *rest)
{
    await_state(getpid(), 'Z');
    proceed(rest);
    return NULL;
}

STEP(after_main_exits)
{
    start_thread(survivor_main, rest);
    pthread_exit(NULL);
}
