/* Starts threads through own_c11_threads.c, and prints how many got a number of their own. */
#include <pthread.h>
#include <stdio.h>

enum {
    THREAD_COUNT = 64
};

int thrd_create(pthread_t *thread, void *(*start)(void *), void *argument);

static void *count_visit(void *visits)
{
    ++*(_Atomic int *)visits;
    return NULL;
}

int main(void)
{
    static _Atomic int visits[THREAD_COUNT];
    pthread_t threads[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++)
        if (thrd_create(&threads[i], count_visit, (void *)&visits[i]) != 1)
            return 1;
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    int visited_once = 0;
    for (int i = 0; i < THREAD_COUNT; i++)
        visited_once += visits[i] == 1;
    printf("%d of %d\n", visited_once, THREAD_COUNT);
    return 0;
}
