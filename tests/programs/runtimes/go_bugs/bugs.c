#include "bugs.h"

#include <pthread.h>
#include <stdlib.h>

void CalledBack(int depth);

static int *volatile nowhere;
static void (*volatile no_function)(void);
static volatile int sink;

__attribute__((noinline)) void c_null(void)
{
    sink = nowhere[3];
}

__attribute__((noinline)) void c_bad_call(void)
{
    no_function();
    sink++;
}

__attribute__((noinline)) void c_abort(void)
{
    abort();
}

__attribute__((noinline)) void c_calls_back(int depth)
{
    CalledBack(depth);
    sink++;
}

static void *c_thread(void *argument)
{
    c_calls_back(0);
    sink++;
    return argument;
}

void c_starts_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, c_thread, NULL);
    pthread_join(thread, NULL);
}
