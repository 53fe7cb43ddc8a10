/*
 * heaps STEP...: builds heaps whose graph is known, and prints "NAME ADDRESS SIZE" for each block
 * that matters. It ends with `crash`, `wait` or a plain exit. NAME=N gives a step a number.
 */
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "machine_heaps.h"

enum {
    MIB = 1 << 20,
    PAGE = 4096,
    KEPT_MAX = 8192
};

void *volatile kept[KEPT_MAX];
void *volatile the_global;
static __thread void *volatile thread_local_pointer;
static size_t kept_count;
static long number;
static sem_t is_set_up;
static volatile int is_in_register;

/* No optimiser may see that a block goes unused. */
static void *(*volatile allocate)(size_t) = malloc;
static void (*volatile release)(void *) = free;

static void *named(const char *name, void *block)
{
    printf("%s %p %zu\n", name, block, malloc_usable_size(block));
    return block;
}

static void **make(const char *name, size_t size)
{
    return named(name, memset(allocate(size), 0, size));
}

static void *keep(void *block)
{
    return kept[kept_count++] = block;
}

/* Dead frames and scratch registers would hold what is meant to be lost. */
__attribute__((noinline)) static void wipe(void)
{
    char frames[32768];
    explicit_bzero(frames, sizeof frames);
    CLEAR_SCRATCH_REGISTERS();
}

static void in_thread(void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    sem_wait(&is_set_up);
}

static void *rest(void)
{
    wipe();
    sem_post(&is_set_up);
    for (;;)
        pause();
}

static void graph(void)
{
    void **parent = the_global = make("parent", 64);
    void **twice = parent[1] = parent[3] = make("twice", 40);
    parent[5] = (char *)make("inner", 200) + 101;
    twice[2] = parent;
}

static void mapped(void)
{
    mallopt(M_MMAP_THRESHOLD, 128 * 1024);
    void **plain = keep(make("mapped", MIB));
    plain[MIB / sizeof *plain - 1] = make("held_by_mapped", 24);
    for (size_t alignment = 32; alignment <= (size_t)2 * MIB; alignment *= 2) {
        keep(named("live", memalign(alignment, MIB)));
        keep(named("live", memalign(alignment, 100)));
    }
    keep(named("live", realloc(allocate(MIB), (size_t)3 * MIB)));
    keep(named("live", realloc(memalign(64, MIB), (size_t)3 * MIB)));
    keep(named("live", realloc(memalign(PAGE, MIB), MIB / 2)));
    char *split = keep(named("live", memalign(PAGE, MIB)));
    mprotect(split + PAGE, PAGE, PROT_NONE);
    madvise(split + MIB / 2, PAGE, MADV_DONTDUMP);
}

/* Fills the thread's cache, the fastbins, and the small, large and unsorted bins. */
static void bins(void)
{
    static const size_t sizes[] = {24, 120, 300, 1032, 2000, 40000};
    enum {
        KINDS = sizeof sizes / sizeof *sizes,
        COUNT = 20 * KINDS
    };
    void *blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        blocks[i] = make("freed", sizes[i % KINDS]);
        keep(make("live", 24));
    }
    for (size_t i = 0; i < COUNT; i++) {
        if (i == COUNT / 2) /* this sorts what is free so far, and empties the fastbins */
            keep(make("live", 100000));
        release(blocks[i]);
    }
}

static void *bins_and_rest(__attribute__((unused)) void *argument)
{
    bins();
    return rest();
}

static void thread_bins(void)
{
    in_thread(bins_and_rest);
}

static void *fill_regions(__attribute__((unused)) void *argument)
{
    for (size_t i = 0; i < 1500; i++)
        keep(named("live", allocate(100000 + i)));
    return bins_and_rest(NULL);
}

static void regions(void)
{
    in_thread(fill_regions);
}

static void *hold_in_each_way(__attribute__((unused)) void *argument)
{
    void *volatile on_stack = make("on_stack", 24);
    thread_local_pointer = make("in_tls", 24);
    volatile uintptr_t hidden = ~(uintptr_t)make("in_register", 24);
    printf("holder %#x 0\n", gettid());
    wipe();
    sem_post(&is_set_up);
    SLEEP_HOLDING(hidden, is_in_register);
    return on_stack;
}

static void roots(void)
{
    void **page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page[7] = make("in_mapping", 24);
    thread_local_pointer = make("in_main_tls", 24);
    in_thread(hold_in_each_way);
    while (!is_in_register)
        usleep(1000);
}

static void *switch_stacks(__attribute__((unused)) void *argument)
{
    static char stack[65536];
    void *volatile on_stack = make("live", 24);
    wipe();
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, (void (*)(void))rest, 0);
    setcontext(&context);
    return on_stack;
}

static void coroutine(void)
{
    in_thread(switch_stacks);
}

static void *lose_and_end(__attribute__((unused)) void *argument)
{
    void *volatile deep[512] = {make("lost", 56)};
    thread_local_pointer = make("lost", 72);
    return deep[1];
}

static void ended_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, lose_and_end, NULL);
    pthread_join(thread, NULL);
}

/* Each size is one that malloc does not round up. */
static void leaks(void)
{
    make("lost", 1000);
    make("lost", (size_t)MIB - 16 - PAGE / 2);
    void **head = make("lost", 88);
    head[0] = make("lost", 104);
    head[1] = make("lost", 136);
    void **ring = make("lost", 152);
    void **other = ring[0] = make("lost", 168);
    other[0] = ring;
}

static void forked(void)
{
    fflush(stdout);
    pid_t child = fork();
    if (child) {
        waitpid(child, NULL, 0);
        _exit(0);
    }
    printf("child %#x 0\n", getpid());
    for (int i = 0; i < 10; i++)
        keep(make("live", 100000));
}

static void undumpable(void)
{
    prctl(PR_SET_DUMPABLE, 0);
}

static void list(void)
{
    for (long i = 0; i < number; i++) {
        void **link = allocate(24);
        *link = the_global;
        the_global = link;
    }
}

static void grow(void)
{
    for (int i = 0; i < 60; i++)
        keep(named("beyond", allocate(100000)));
}

static void own_sbrk(void)
{
    void *early = make("freed", 500);
    char *ours = memset(sbrk(10000), 'x', 10000);
    grow();
    char *late = NULL;
    while (late < ours)
        late = named("beyond", allocate(500));
    /* The list of free blocks leads through the part that cannot be walked. */
    release(early);
    release(late);
}

static void blocked_break(void)
{
    (void)mmap(sbrk(0), PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    grow();
}

/* That of a mapped chunk, as it is before glibc 2.43 and as it is since. */
static void false_header(void)
{
    for (size_t tail = 0; tail <= 16; tail += 16) {
        size_t *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        page[1] = (PAGE - tail) | 2;
    }
}

static void overflow_into_top(void)
{
    long *block = keep(make("before", 5000));
    block[5000 / sizeof *block] = number;
}

static void overflow(void)
{
    long *block = keep(make("before", 5000));
    keep(make("after", 5000));
    block[5000 / sizeof *block] = number;
}

static void *overflow_and_rest(__attribute__((unused)) void *argument)
{
    overflow();
    return rest();
}

static void thread_overflow(void)
{
    in_thread(overflow_and_rest);
}

/* With `number` blocks of its size freed first, it is in the thread's cache or in a fastbin. */
static void write_after_free(void)
{
    void *others[16];
    long *block = (long *)make("written", 72);
    for (long i = 0; i < number; i++)
        others[i] = allocate(72);
    for (long i = 0; i < number; i++)
        release(others[i]);
    release(block);
    *block = 0x4141414141414141;
}

static void use_after_free(void)
{
    char *block = (char *)make("freed", number);
    keep(make("live", number));
    fflush(stdout);
    release(block);
    WRITE_TO_NULL_HOLDING(block + 16);
}

/* Overwrites headers, links, regions' records and arenas, all of which lie just below a block. */
static void scramble(void)
{
    srandom(number);
    for (int i = 0; i < 8; i++) {
        uintptr_t block = (uintptr_t)kept[random() % kept_count];
        uintptr_t *place = (uintptr_t *)block + random() % 6 - 1;
        if (block > (uintptr_t)sbrk(0) && random() % 2)
            place = (uintptr_t *)(block & -(uintptr_t)(64 * MIB)) +
                    random() % (random() % 2 ? 20 : 380);
        uintptr_t values[] = {0,
                              -1,
                              block,
                              *place ^ (uintptr_t)1 << random() % 48,
                              random() % 512,
                              block ^ block >> 12};
        *place = values[random() % (sizeof values / sizeof *values)];
    }
}

static void crash(void)
{
    fflush(stdout);
    WRITE_TO_NULL_HOLDING(NULL);
}

static void wait_for_input(void)
{
    puts("ready");
    fflush(stdout);
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
}

#define STEP(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }

static const struct step {
    const char *name;
    void (*run)(void);
} steps[] = {
    STEP(graph),
    STEP(mapped),
    STEP(bins),
    STEP(thread_bins),
    STEP(regions),
    STEP(roots),
    STEP(coroutine),
    STEP(ended_thread),
    STEP(leaks),
    STEP(forked),
    STEP(undumpable),
    STEP(list),
    STEP(own_sbrk),
    STEP(blocked_break),
    STEP(false_header),
    STEP(overflow),
    STEP(overflow_into_top),
    STEP(thread_overflow),
    STEP(write_after_free),
    STEP(use_after_free),
    STEP(scramble),
    STEP(crash),
    {"wait", wait_for_input},
};

int main(int count, char **arguments)
{
    static char output[MIB];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    sem_init(&is_set_up, 0, 0);
    release(allocate(1));
    for (int i = 1; i < count; i++) {
        const char *name = strsep(&arguments[i], "=");
        number = arguments[i] ? strtol(arguments[i], NULL, 0) : 0;
        const struct step *step = steps;
        while (strcmp(step->name, name) != 0) {
            if (++step == steps + sizeof steps / sizeof *steps)
                abort();
        }
        step->run();
        wipe();
    }
}
