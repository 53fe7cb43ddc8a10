/*
 * victim FRAMES [THREADS [idle]]: writes through NULL, FRAMES calls below main, while THREADS
 * others sleep twenty calls deep. Each takes its own way through 256 functions, so no two stacks
 * are alike. With "idle" they all have the same short stack, as the threads of a pool do.
 *
 * Its last act is to print the monotonic clock, as "@fault NS".
 */
#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    SLEEPER_FRAMES = 20,
    SLEEPER_STACK_SIZE = 128 << 10,
    SETTLING_US = 20000
};

struct walk {
    uint32_t random;
    long frames_left;
    bool crashes;
};

static pthread_barrier_t all_in_place;
static int *volatile nowhere;

static inline __attribute__((always_inline)) int go_on(struct walk *walk);

/* clang-format off */
#define TIMES_4(DO, n) DO(n##0) DO(n##1) DO(n##2) DO(n##3)
#define TIMES_16(DO, n) TIMES_4(DO, n##0) TIMES_4(DO, n##1) TIMES_4(DO, n##2) TIMES_4(DO, n##3)
#define TIMES_64(DO, n) TIMES_16(DO, n##0) TIMES_16(DO, n##1) TIMES_16(DO, n##2) TIMES_16(DO, n##3)
#define TIMES_256(DO) TIMES_64(DO, 10) TIMES_64(DO, 11) TIMES_64(DO, 12) TIMES_64(DO, 13)
#define DEFINE_STEP(n) static int step_##n(struct walk *walk) { return go_on(walk) + (n); }
#define LIST_STEP(n) step_##n,
TIMES_256(DEFINE_STEP)
static int (*const steps[])(struct walk *) = {TIMES_256(LIST_STEP)};
/* clang-format on */

static __attribute__((noinline)) int arrive(const struct walk *walk)
{
    pthread_barrier_wait(&all_in_place);
    while (!walk->crashes)
        pause();
    usleep(SETTLING_US);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    dprintf(STDOUT_FILENO, "@fault %lld\n", now.tv_sec * 1000000000LL + now.tv_nsec);
    return *nowhere = 1;
}

static inline int go_on(struct walk *walk)
{
    walk->random = walk->random * 1664525 + 1013904223;
    return --walk->frames_left > 0 ? steps[walk->random >> 24](walk) : arrive(walk);
}

static void *sleep_deep(void *seed)
{
    go_on(&(struct walk){(uintptr_t)seed, SLEEPER_FRAMES});
    return NULL;
}

static void *sleep_at_once(void *unused)
{
    arrive(&(struct walk){0});
    return unused;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(EXIT_FAILURE, "usage: victim FRAMES [THREADS [idle]]");
    uintptr_t threads = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    pthread_barrier_init(&all_in_place, NULL, threads + 1);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SLEEPER_STACK_SIZE);
    for (uintptr_t i = 1; i <= threads; i++) {
        pthread_t thread;
        if (pthread_create(&thread, &attributes, argc > 3 ? sleep_at_once : sleep_deep,
                           (void *)i) != 0)
            errx(EXIT_FAILURE, "cannot start thread %zu", i);
    }
    return go_on(&(struct walk){0, strtol(argv[1], NULL, 10), true});
}
