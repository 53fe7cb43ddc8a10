/*
 * How long `inquest dump` stops a process: the longest pause that any of its 50 threads sees.
 *
 * Usage, under the hook: dump_pause COMMAND WITHOUT_PTRACE. Each thread naps for a millisecond at a
 * time, twenty calls deep, and notes by how much it overslept. Rounds without a dump show the
 * machine's noise.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    THREADS = 50,
    DEPTH = 20,
    ROUNDS = 101,
    NAP_US = 1000,
    REST_US = 20000
};

static _Atomic int64_t longest_pause;

static int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void keep_napping(void)
{
    for (int64_t before = now_us(), after;; before = after) {
        usleep(NAP_US);
        after = now_us();
        int64_t pause = after - before - NAP_US, longest = longest_pause;
        while (pause > longest && !atomic_compare_exchange_weak(&longest_pause, &longest, pause))
            continue;
    }
}

/* Called through a pointer, so that each level is a frame. */
static void *descend(void *depth);
static void *(*volatile next_level)(void *) = descend;

static void *descend(void *depth)
{
    if (!depth)
        keep_napping();
    return (char *)next_level((void *)((uintptr_t)depth - 1)) + 1;
}

static int compare(const void *left, const void *right)
{
    return (int)(*(const int64_t *)left - *(const int64_t *)right);
}

static int64_t pause_during(const char *command)
{
    usleep(REST_US);
    longest_pause = 0;
    if (system(command) != 0) { /* NOLINT(cert-env33-c) */
        fprintf(stderr, "failed: %s\n", command);
        exit(EXIT_FAILURE);
    }
    usleep(2 * NAP_US);
    return longest_pause;
}

static void print_row(const char *label, int64_t *pauses)
{
    qsort(pauses, ROUNDS, sizeof *pauses, compare);
    int64_t median = pauses[ROUNDS / 2], ninetieth = pauses[ROUNDS * 9 / 10];
    printf("| %s | %.1f ms | %.1f ms |\n", label, (double)median / 1e3, (double)ninetieth / 1e3);
}

int main(int argc, char **argv)
{
    char *dump, *untraced_dump;
    if (argc != 3 || asprintf(&dump, "%s dump %d | grep -q keep_napping", argv[1], getpid()) < 0 ||
        asprintf(&untraced_dump, "%s %s", argv[2], dump) < 0)
        return EXIT_FAILURE;
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&(pthread_t){0}, NULL, descend, (void *)DEPTH) != 0)
            return EXIT_FAILURE;
    }
    int64_t with[ROUNDS], by_hook[ROUNDS], without[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        with[round] = pause_during(dump);
        by_hook[round] = pause_during(untraced_dump);
        without[round] = pause_during("sleep 0.02");
    }
    printf("| Longest pause of %d threads | Median | 90th percentile |\n|---|---|---|\n", THREADS);
    print_row("During a dump, traced", with);
    print_row("During a dump, by the hook", by_hook);
    print_row("With no dump", without);
    return EXIT_SUCCESS;
}
