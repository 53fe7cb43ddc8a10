/*
 * overhead HOOK EMPTY_LIBRARY: what the hook costs a healthy program.
 *
 * It runs itself under each preload in turn, many times over, so that a change in the machine's
 * load falls on both alike, and compares the medians.
 */
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    STARTS = 3000,
    THREAD_ROUNDS = 101,
    THREADS_PER_ROUND = 500,
    MASK_ROUNDS = 51,
    MASKS_PER_ROUND = 50000
};

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void *do_nothing(void *argument)
{
    return argument;
}

static int create_and_join_threads(void)
{
    for (int i = 0; i < THREADS_PER_ROUND; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL))
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static int block_and_restore_signals(void)
{
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    for (int i = 0; i < MASKS_PER_ROUND; i++) {
        if (pthread_sigmask(SIG_BLOCK, &all, &previous) ||
            pthread_sigmask(SIG_SETMASK, &previous, NULL))
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static double time_child(char *mode, const char *preload)
{
    char variable[4200];
    snprintf(variable, sizeof variable, "LD_PRELOAD=%s", preload);
    double start = now_us();
    pid_t child;
    int status = -1;
    if (posix_spawn(&child, "/proc/self/exe", NULL, NULL, (char *[]){mode, mode, NULL},
                    (char *[]){variable, NULL}) == 0)
        waitpid(child, &status, 0);
    if (status != 0) {
        fprintf(stderr, "overhead: the '%s' child failed\n", mode);
        exit(EXIT_FAILURE);
    }
    return now_us() - start;
}

static int compare(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static void measure(const char *label, char *mode, const char *const preloads[2], size_t rounds,
                    int per_round)
{
    static double times[2][STARTS];
    for (size_t round = 0; round < rounds; round++) {
        for (size_t turn = 0; turn < 2; turn++) {
            size_t side = (round + turn) % 2;
            times[side][round] = time_child(mode, preloads[side]) / per_round;
        }
    }
    for (size_t side = 0; side < 2; side++)
        qsort(times[side], rounds, sizeof **times, compare);
    double without = times[0][rounds / 2];
    double with = times[1][rounds / 2];
    printf("%-42s %8.2f us %8.2f us %7.3fx\n", label, without, with, with / without);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "masks") == 0)
        return block_and_restore_signals();
    if (argc == 2)
        return strcmp(argv[1], "threads") == 0 ? create_and_join_threads() : EXIT_SUCCESS;
    if (argc != 3)
        return EXIT_FAILURE;
    printf("%-42s %11s %11s %8s\n", "", "without", "with hook", "ratio");
    measure("process start, against an empty preload", (char[]){"exit"},
            (const char *[]){argv[2], argv[1]}, STARTS, 1);
    measure("thread create + join, against no preload", (char[]){"threads"},
            (const char *[]){"", argv[1]}, THREAD_ROUNDS, THREADS_PER_ROUND);
    measure("block + restore all signals, likewise", (char[]){"masks"},
            (const char *[]){"", argv[1]}, MASK_ROUNDS, MASKS_PER_ROUND);
    return EXIT_SUCCESS;
}
