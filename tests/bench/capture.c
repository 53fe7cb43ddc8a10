/* Times a capture of 16 frames by each contender, on a shallow stack and on a deep one. */
#include <dlfcn.h>
#include <err.h>
#include <execinfo.h>
#include <inquest.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    FRAMES = 16,
    SHALLOW = 20,
    DEEP = 10000,
    ROUNDS = 201
};

enum contender {
    GLIBC,
    LIBUNWIND,
    PRECISE,
    FAST,
    CONTENDERS
};

static const char *const names[] = {"glibc's `backtrace`", "`unw_backtrace`", "`inquest_capture`",
                                    "`inquest_capture_fast`"};
static const int calls_per_round[] = {50, 1000, 1000, 5000};

static int (*unw_backtrace)(void **frames, int max);
static double samples[2][CONTENDERS][ROUNDS];

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double time_calls(enum contender who)
{
    void *frames[FRAMES];
    double start = now_ns();
    for (int i = 0; i < calls_per_round[who]; i++) {
        size_t count = who == GLIBC       ? (size_t)backtrace(frames, FRAMES)
                       : who == LIBUNWIND ? (size_t)unw_backtrace(frames, FRAMES)
                       : who == PRECISE   ? inquest_capture(frames, 0, FRAMES)
                                          : inquest_capture_fast(frames, 0, FRAMES);
        if (count != FRAMES)
            errx(1, "%s found %zu frames", names[who], count);
    }
    return (now_ns() - start) / calls_per_round[who];
}

__attribute__((noinline)) static void descend(int levels, bool is_deep, int round)
{
    if (levels) {
        descend(levels - 1, is_deep, round);
    } else {
        for (enum contender who = 0; who < CONTENDERS; who++)
            samples[is_deep][who][round] = time_calls(who);
    }
    __asm__ volatile(""); /* so that the call is not a jump */
}

static int compare(const void *one, const void *other)
{
    double difference = *(const double *)one - *(const double *)other;
    return (difference > 0) - (difference < 0);
}

static double median(bool is_deep, enum contender who)
{
    qsort(samples[is_deep][who], ROUNDS, sizeof(double), compare);
    return samples[is_deep][who][ROUNDS / 2];
}

int main(void)
{
    /* If it were linked, its backtrace() would take the place of glibc's. */
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        errx(1, "%s", dlerror());
    unw_backtrace = (int (*)(void **, int))dlsym(library, "unw_backtrace");
    for (int round = 0; round < ROUNDS; round++) {
        descend(SHALLOW, false, round);
        descend(DEEP, true, round);
    }

    printf("| %d frames | %d calls deep | %d calls deep |\n|---|---|---|\n", FRAMES, SHALLOW, DEEP);
    for (enum contender who = 0; who < CONTENDERS; who++)
        printf("| %s | %.0f ns | %.0f ns |\n", names[who], median(false, who), median(true, who));
    return 0;
}
