/*
 * reloading HOOK PLUGIN PLUGIN: opens the plugins in turn, at one address, and has the same threads
 * capture through each. Prints how many captures were made, and how many differed from glibc's.
 */
#include <dlfcn.h>
#include <err.h>
#include <execinfo.h>
#include <inquest.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum {
    THREADS = 4,
    ROUNDS = 20,
    FRAMES = 32
};

static __typeof__(&inquest_capture) capture;
static void (*call_back)(void (*callback)(void));
static pthread_barrier_t barrier;
static atomic_int made, wrong;

static void compare_with_glibc(void)
{
    void *ours[FRAMES];
    void *theirs[FRAMES];
    size_t count = capture(ours, 1, FRAMES);
    size_t their_count = (size_t)backtrace(theirs, FRAMES);
    made++;
    /* glibc's also has the hook's frame at the start of a thread. */
    wrong += count < 3 || their_count < 4 || memcmp(ours, theirs + 1, 3 * sizeof *ours) != 0;
}

static void *work(void *unused)
{
    for (int round = -1; round < ROUNDS; round++) {
        pthread_barrier_wait(&barrier);
        call_back(compare_with_glibc);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void call_directly(void (*callback)(void))
{
    callback();
    __asm__ volatile(""); /* so that the call is not a jump */
}

static void let_all_capture(void)
{
    pthread_barrier_wait(&barrier);
    call_back(compare_with_glibc);
    pthread_barrier_wait(&barrier);
}

int main(int argc, char **argv)
{
    void *hook = argc == 4 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!hook)
        errx(1, "no hook");
    capture = dlsym(hook, "inquest_capture");
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    /* What the first captures map must not take the plugins' place. */
    call_back = call_directly;
    let_all_capture();

    for (int round = 0; round < ROUNDS; round++) {
        void *plugin = dlopen(argv[2 + round % 2], RTLD_NOW);
        void *function = plugin ? dlsym(plugin, "call_back") : NULL;
        if (!function || (round && function != call_back))
            errx(1, "round %d has no plugin at the first one's address", round);
        call_back = function;
        let_all_capture();
        dlclose(plugin);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%d %d\n", made, wrong);
    return 0;
}
