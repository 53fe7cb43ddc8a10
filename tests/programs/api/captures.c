/*
 * captures SCENE SEED: builds random stacks, and at the bottom of each checks every kind of slice
 * against the full capture, and that against glibc's. Prints how many of each it compared.
 */
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <inquest.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <ucontext.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum {
    ROOM = 4096,
    STACK_SIZE = 1 << 20,
    ROUNDS = 30,
    SLICES_PER_ROUND = 150,
};

typedef size_t capturer(void **frames, size_t skip, size_t max);

static const char *scene;
static size_t levels_to_go, levels_expected, levels_since_signal, slices_checked, own_frames_seen;

static bool scene_has(const char *word)
{
    return strstr(scene, word);
}

static size_t pick(size_t count)
{
    return (size_t)random() % count;
}

static size_t pick_bound(size_t depth)
{
    const size_t edges[] = {0,   1,   depth - 1,    depth,    depth + 1,    254,
                            255, 256, SIZE_MAX / 2, SIZE_MAX, SIZE_MAX - 1, 1UL << 32};
    return pick(2) ? pick(depth + 3) : edges[pick(sizeof edges / sizeof *edges)];
}

/* The first turn takes the full capture, so that every one comes from the same call. */
static NOINLINE void check_slices(capturer *capture)
{
    static void *full[ROOM], *part[ROOM];
    static volatile size_t turn, depth;
    /* Otherwise the frame pointer's register may hold something else in each turn. */
    __asm__ volatile("" ::"r"(__builtin_frame_address(0)));
    for (turn = 0; turn <= SLICES_PER_ROUND; turn++) {
        size_t skip = turn ? pick_bound(depth) : 0, max = turn ? pick_bound(depth) : ROOM;
        memset(part, 0, sizeof part);
        errno = EDOM;
        size_t count = capture(max ? part : NULL, skip, max);
        assert(errno == EDOM);
        if (!turn) {
            memcpy(full, part, sizeof full);
            depth = count;
        }
        assert(depth && count == (skip < depth ? MIN(max, depth - skip) : 0));
        assert(memcmp(part, full + MIN(skip, depth), count * sizeof *part) == 0);
        assert(!part[count]);
        slices_checked++;
    }
}

static bool is_own(void *frame)
{
    Dl_info library;
    return dladdr(frame, &library) && strstr(library.dli_fname, "libinquest");
}

static size_t descend(void);

/* Frame 0 differs, since each is a call of its own. */
static NOINLINE void check_against_glibc(void)
{
    static void *theirs[ROOM], *ours[ROOM], *fast[ROOM];
    size_t found = (size_t)backtrace(theirs, ROOM), count = 0;
    for (size_t i = 0; i < found; i++) {
        own_frames_seen += is_own(theirs[i]);
        if (!is_own(theirs[i]))
            theirs[count++] = theirs[i];
    }
    assert(inquest_capture(ours, 0, ROOM) == count);
    assert(memcmp(ours + 1, theirs + 1, (count - 1) * sizeof *ours) == 0);
    size_t fast_count = inquest_capture_fast(fast, 0, ROOM);
    assert((uintptr_t)ours[0] - (uintptr_t)check_against_glibc < 1024);
    assert((uintptr_t)fast[0] - (uintptr_t)check_against_glibc < 1024);
    for (size_t i = 0; i < fast_count; i++)
        assert(!is_own(fast[i]));
    if (!scene_has("frame-pointers"))
        return;

    /* It has every level, on both sides of a signal, and lacks only what that interrupted. */
    size_t matched = 1;
    for (size_t i = 1; i < count && matched < fast_count; i++)
        matched += fast[matched] == ours[i];
    assert(memcmp(fast + 1, ours + 1, levels_since_signal * sizeof *ours) == 0);
    assert(matched > levels_expected);
}

static void on_signal(int number)
{
    (void)number;
    levels_since_signal = 0;
    descend();
}

/* A signal with no frame of libc's beneath it, which might not keep the frame pointer. */
static NOINLINE void interrupt(void)
{
#ifdef __x86_64__
    __asm__ volatile("int3" ::: "memory");
#else
    raise(SIGTRAP);
#endif
}

static NOINLINE size_t descend(void)
{
    volatile char padding[200] = {0};
    levels_since_signal++;
    if (!levels_to_go--) {
        check_against_glibc();
        check_slices(inquest_capture);
        check_slices(inquest_capture_fast);
    } else if (scene_has("signals") && pick(20) == 0) {
        interrupt();
    } else {
        descend();
    }
    return (size_t)padding[0];
}

static char *map_guarded_stack(void)
{
    size_t page = (size_t)getpagesize();
    char *start = mmap(NULL, STACK_SIZE + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(mprotect(start + page, STACK_SIZE, PROT_READ | PROT_WRITE) == 0);
    return start + page;
}

static void run_rounds(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        levels_to_go = pick(round % 3 ? 40 : 1200);
        levels_expected = levels_to_go;
        levels_since_signal = 0;
        descend();
    }
}

#ifdef __x86_64__
/* Calls inquest_capture_fast() as code that keeps `value` in the frame pointer. */
size_t capture_with_frame_pointer(void **frames, size_t skip, size_t max, uintptr_t value);
__asm__(".pushsection .text\n"
        "capture_with_frame_pointer:\n"
        "    push %rbp\n"
        "    mov %rcx, %rbp\n"
        "    call inquest_capture_fast@PLT\n"
        "    pop %rbp\n"
        "    ret\n"
        ".popsection\n");

/* Frame pointers to every edge of every mapping, and chains of random ones through this stack. */
static void run_garbage(void)
{
    static void *frames[ROOM];
    static uintptr_t edges[ROOM];
    size_t edge_count = 0;
    FILE *maps = fopen("/proc/thread-self/maps", "r");
    for (char line[512], *end; fgets(line, sizeof line, maps) && edge_count < ROOM;) {
        edges[edge_count++] = strtoul(line, &end, 16);
        edges[edge_count++] = strtoul(end + 1, NULL, 16);
    }
    fclose(maps);
    volatile uintptr_t chain[64];
    for (int round = 0; round < 3000; round++) {
        for (size_t i = 0; i < 64; i++)
            chain[i] =
                pick(2) ? (uintptr_t)&chain[pick(64)] : edges[pick(edge_count)] - pick(5) * 4;
        assert(capture_with_frame_pointer(frames, 0, ROOM, chain[0]) - 1 < 64);
        slices_checked++;
    }
}
#endif

static void run_scene(void)
{
#ifdef __x86_64__
    if (scene_has("garbage")) {
        run_garbage();
        return;
    }
#endif
    run_rounds();
}

static void *run_on_this_thread(void *unused)
{
    if (scene_has("alternate"))
        sigaltstack(&(stack_t){.ss_sp = map_guarded_stack(), .ss_size = STACK_SIZE}, NULL);
    if (scene_has("coroutine")) {
        static ucontext_t coroutine, back;
        getcontext(&coroutine);
        coroutine.uc_stack = (stack_t){.ss_sp = map_guarded_stack(), .ss_size = STACK_SIZE};
        coroutine.uc_link = &back;
        makecontext(&coroutine, run_scene, 0);
        swapcontext(&back, &coroutine);
    } else {
        run_scene();
    }
    return unused;
}

int main(int argc, char **argv)
{
    assert(argc == 3);
    scene = argv[1];
    srandom((unsigned)strtoul(argv[2], NULL, 10));
    int flags = SA_NODEFER | (scene_has("alternate") ? SA_ONSTACK : 0);
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_signal, .sa_flags = flags}, NULL);
    if (scene_has("thread")) {
        pthread_t thread;
        assert(pthread_create(&thread, NULL, run_on_this_thread, NULL) == 0);
        pthread_join(thread, NULL);
    } else {
        run_on_this_thread(NULL);
    }
    printf("%zu %zu\n", slices_checked, own_frames_seen);
    return 0;
}
