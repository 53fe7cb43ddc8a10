/*
 * Plants leaks where an allocator's leftovers still point to them, and keeps other objects in
 * places that are easily taken for the allocator's. It prints "lost" or "kept", an address and a
 * size for each. Its arguments are steps.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define STEP static __attribute__((noinline))

enum {
    CHURNED = 20000,
    LEAKED = 300,
    ARENA_SIZE = 256 << 10,
};

void *volatile kept_by_global, *volatile kept_by_plugin;
_Thread_local void *volatile kept_by_thread;
_Thread_local volatile char wide_thread_locals[2048]; /* so that musl allocates them */

static void *tell(const char *fate, void *block, size_t size)
{
    dprintf(STDOUT_FILENO, "%s %p %zu\n", fate, block, size);
    return block;
}

static inline __attribute__((always_inline)) void *make(const char *fate, size_t size)
{
    return tell(fate, calloc(1, size), size);
}

STEP void *lose_one(size_t size)
{
    return make("lost", size);
}

/* The addresses of the leaks pass through the allocator's caches, and stay in freed blocks. */
STEP void lose_many(void)
{
    void *volatile **holders = calloc(CHURNED, sizeof *holders);
    for (size_t i = 0; i < CHURNED; i++)
        holders[i] = malloc(24);
    for (size_t i = 0; i < CHURNED; i++)
        free((void *)holders[i]);
    for (size_t i = 0; i < CHURNED; i++)
        holders[i] = calloc(1, 200);
    for (size_t i = 0; i < LEAKED; i++)
        holders[i * (CHURNED / LEAKED)][12] = lose_one(24);
    for (size_t i = 0; i < CHURNED; i++)
        free((void *)holders[i]);
    free(holders);
}

STEP void *lose_shapes(void *unused)
{
    static const size_t sizes[] = {0, 1, 7, 13, 4097, (1 << 20) + 3};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        lose_one(sizes[i]);
    void **one = lose_one(40), **other = lose_one(40);
    one[2] = other;
    other[2] = one;
    one[3] = lose_one(56);
    return unused;
}

STEP void leak(void)
{
    kept_by_global = make("kept", 0);
    kept_by_thread = make("kept", 3);
    wide_thread_locals[0] = 1;
    lose_many();
    pthread_t thread;
    pthread_create(&thread, NULL, lose_shapes, NULL);
    pthread_join(thread, NULL);
}

/* As an interpreter does. The kernel merges these with the allocator's, and reuses its addresses.
 */
STEP void keep_in_mappings(void)
{
    for (int i = 0; i < 8; i++) {
        void *volatile large = malloc(40 << 20);
        free(large);
        void **arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | (i % 2 ? MAP_NORESERVE : 0), -1, 0);
        arena[0] = make("kept", ARENA_SIZE * 2);
        arena[ARENA_SIZE / sizeof *arena - 1] = make("kept", 72);
    }
}

STEP void keep_past_requested_size(void)
{
    static void **volatile table;
    table = calloc(1, 130);
    table[malloc_usable_size(table) / sizeof *table - 1] = make("kept", 88);
}

/* The block that holds it has no record. */
STEP void keep_through_libc(void)
{
    void *(*allocate)(size_t, size_t) = dlsym(RTLD_DEFAULT, "__libc_calloc");
    void **holder = kept_by_plugin = allocate(1, 64);
    holder[1] = make("kept", 104);
}

/* Only the allocator's own variable holds it. */
STEP void keep_through_hook(void)
{
    void (*set_hook)(void *, void *) = dlsym(RTLD_DEFAULT, "mi_register_deferred_free");
    set_hook(NULL, make("kept", 120));
}

/* As malloc leaves it for a moment, when it splits a chunk. */
STEP void spoil_header(void)
{
    kept_by_plugin = malloc(5000);
    ((volatile size_t *)kept_by_plugin)[-1] = 0;
}

static pthread_spinlock_t never_released;

static sigset_t awaited;

static void *spin(void *unused)
{
    int number;
    sigwait(&awaited, &number);
    pthread_spin_lock(&never_released);
    return unused;
}

/* From SIGUSR1 on. */
STEP void keep_a_thread_in_libc(void)
{
    sigaddset(&awaited, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &awaited, NULL);
    pthread_spin_init(&never_released, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_lock(&never_released);
    pthread_t thread;
    pthread_create(&thread, NULL, spin, NULL);
}

#ifdef __GLIBC__
/* malloc has memory in hand, and the recorder can get no more. */
STEP void starve_recorder(void)
{
    mallopt(M_TOP_PAD, 64 << 20);
    for (int i = 0; i < 4; i++)
        kept_by_plugin = malloc(100 << 10);
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    setrlimit(RLIMIT_AS, &(struct rlimit){0, limit.rlim_max});
    for (int i = 0; i < 600000; i++)
        kept_by_plugin = malloc(1);
    setrlimit(RLIMIT_AS, &limit);
}
#endif

STEP void wipe_stack(void)
{
    volatile char frames[64 << 10];
    for (size_t i = 0; i < sizeof frames; i++)
        frames[i] = 0;
}

int main(int count, char **steps)
{
    for (int i = 1; i < count; i++) {
        char byte;
        if (strcmp(steps[i], "leak") == 0)
            leak();
        else if (strcmp(steps[i], "hide") == 0)
            keep_in_mappings(), keep_past_requested_size();
        else if (strcmp(steps[i], "unrecorded") == 0)
            keep_through_libc();
        else if (strcmp(steps[i], "hook") == 0)
            keep_through_hook();
        else if (strcmp(steps[i], "spoil") == 0)
            spoil_header();
        else if (strcmp(steps[i], "spin") == 0)
            keep_a_thread_in_libc();
        else if (strncmp(steps[i], "open=", 5) == 0 && !dlopen(steps[i] + 5, RTLD_NOW))
            abort();
        else if (strncmp(steps[i], "visit=", 6) == 0)
            dlclose(dlopen(steps[i] + 6, RTLD_NOW));
#ifdef __GLIBC__
        else if (strcmp(steps[i], "starve") == 0)
            starve_recorder();
        else if (strncmp(steps[i], "apart=", 6) == 0 &&
                 !dlmopen(LM_ID_NEWLM, steps[i] + 6, RTLD_NOW))
            return 1;
#endif
        else if (strcmp(steps[i], "crash") == 0)
            *(volatile int *)8 = 0;
        else if (strcmp(steps[i], "wait") == 0 && write(STDOUT_FILENO, "ready\n", 6) > 0)
            return (int)read(STDIN_FILENO, &byte, 1);
        wipe_stack();
    }
}
