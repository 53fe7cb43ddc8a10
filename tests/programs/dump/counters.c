/* Threads with one stack and different values, and one that computes, until stdin ends. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

static pthread_barrier_t started;
static volatile double seed = 1.25, result;
static volatile int is_spinning;

__attribute__((noinline)) static void rest(int number)
{
    volatile int square = number * number;
    pthread_barrier_wait(&started);
    while (square >= 0)
        pause();
}

static void *worker(void *argument)
{
    rest((int)(intptr_t)argument);
    return NULL;
}

__attribute__((noinline)) static void spin(double scale)
{
    for (;;) {
        result = scale;
        is_spinning = 1;
    }
}

static void *spinner(void *argument)
{
    spin(seed * 3);
    return argument;
}

int main(int argc, char **argv)
{
    (void)argv;
    static const intptr_t numbers[] = {3, 4, 5, 5};
    size_t count = sizeof numbers / sizeof *numbers;
    pthread_t thread;
    pthread_barrier_init(&started, NULL, count + 1);
    for (size_t i = 0; i < count; i++)
        pthread_create(&thread, NULL, worker, (void *)numbers[i]);
    pthread_barrier_wait(&started);
    if (argc > 1)
        pthread_create(&thread, NULL, spinner, NULL);
    while (argc > 1 && !is_spinning)
        sched_yield();
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
