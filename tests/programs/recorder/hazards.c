/* hazards CASE [PLUGIN]: allocates in hard circumstances, and checks the records. */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "tests/programs/recorder/records.h"

enum {
    THREADS = 4,
    BATCH = 600,
    KEPT = 77,
    CHURNED = 13,
    STACK_SIZE = 1 << 16
};

static const char *plugin_path;
static atomic_bool should_stop;
static _Atomic int signal_count;
static _Atomic uintptr_t latest_kept;
static sigjmp_buf escape;

APART static void compare_with_backtrace(void)
{
    void *expected[WIRE_STACK_FRAMES + 1];
    int count = backtrace(expected, WIRE_STACK_FRAMES + 1);
    uintptr_t block = hidden(malloc(KEPT));
    const struct wire_stack *stack = record_of(block).stack;
    CHECK(stack && stack->is_cut == (count > WIRE_STACK_FRAMES));
    CHECK(stack->frame_count == count - stack->is_cut);
    for (int i = 1; i < stack->frame_count; i++)
        CHECK(stack->frames[i] == (uintptr_t)expected[i]);
    free((void *)block);
}

/* Each three bits of `path` choose a kind of frame. Many paths meet at one depth of the stack. */
static void descend(uint64_t path);

static int compare_paths(const void *path, const void *other)
{
    (void)other;
    descend(*(const uint64_t *)path);
    return 0;
}

APART static void with_alloca(uint64_t path)
{
    hidden(alloca(path % 200 + 1));
    descend(path);
}

APART static void realigned(uint64_t path)
{
    _Alignas(128) char wide[128];
    hidden(wide);
    hidden(alloca(path % 3 + 1));
    descend(path);
}

APART static void with_large_frame(uint64_t path)
{
    char large[9000];
    hidden(large);
    descend(path);
}

static _Thread_local uint64_t signalled_path;

static void descend_in_handler(int number)
{
    (void)number;
    descend(signalled_path); /* NOLINT(bugprone-signal-handler): it comes only from raise() */
}

APART static void descend(uint64_t path)
{
    uint64_t rest = path >> 3, pair[] = {rest, rest};
    if (!path) {
        compare_with_backtrace();
    } else if (path % 8 == 1) {
        with_alloca(rest);
    } else if (path % 8 == 2) {
        realigned(rest);
    } else if (path % 8 == 3) {
        with_large_frame(rest);
    } else if (path % 8 == 4) {
        qsort(pair, 2, sizeof *pair, compare_paths);
    } else if (path % 32 == 5) {
        signalled_path = rest;
        raise(SIGUSR1);
    } else if (path % 2) {
        descend(rest);
    } else {
        descend(hidden((void *)rest));
    }
}

static void *take_many_paths(void *unused)
{
    for (uint64_t i = 0; i < 6000; i++)
        descend(i % 10 ? i % 1500 : i * 0x9e3779b97f4a7c15);
    return unused;
}

static void on_thread(void *(*function)(void *), size_t stack_size)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    CHECK(!pthread_create(&thread, &attributes, function, NULL) && !pthread_join(thread, NULL));
}

static void stacks(void)
{
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = descend_in_handler, .sa_flags = SA_NODEFER}, NULL);
    take_many_paths(NULL);
    on_thread(take_many_paths, 1 << 20);
    CHECK(is_whole());
}

/* Tables grow, shift their entries and shrink around the one block that stays. */
static void churn_once(void)
{
    void *blocks[BATCH];
    for (int i = 0; i < BATCH; i++) {
        blocks[i] = (void *)hidden(malloc(CHURNED));
        if (i == BATCH / 4)
            latest_kept = hidden(malloc(KEPT));
    }
    for (int i = 0; i < BATCH; i++)
        free(i % 8 ? blocks[i] : realloc(blocks[i], 100));
}

static void *churn(void *rounds)
{
    for (; !should_stop; ++*(int *)rounds)
        churn_once();
    return NULL;
}

static void beside_threads(void (*work)(void))
{
    pthread_t threads[THREADS];
    int rounds[THREADS] = {0}, total = 0;
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, churn, &rounds[i]));
    work();
    should_stop = true;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        total += rounds[i];
    }
    CHECK(count_of_size(KEPT) == total && !count_of_size(CHURNED) && !count_of_size(100));
    CHECK(is_whole() && !records.bad_free.address);
}

static void fork_often(void)
{
    for (int i = 0; i < 40; i++) {
        pid_t child = fork();
        if (!child) {
            int before = count_of_size(CHURNED);
            churn_once();
            CHECK(record_of(latest_kept).copies == 1 && count_of_size(CHURNED) == before &&
                  is_whole());
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
}

static void forks(void)
{
    beside_threads(fork_often);
}

static void start_timer(void (*handler)(int))
{
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
}

/* It sees the tables as a reader would that had stopped the thread at this instruction. */
static void read_and_allocate(int number)
{
    (void)number;
    struct record seen = record_of(latest_kept);
    CHECK(seen.copies >= 1 && seen.copies <= 2 && seen.size == KEPT);
    free((void *)hidden(malloc(CHURNED)));
    hidden(malloc(KEPT + 1));
    signal_count++;
}

static void signals(void)
{
    churn_once();
    start_timer(read_and_allocate);
    while (signal_count < 2000)
        churn_once();
    signal(SIGALRM, SIG_IGN);
    CHECK(count_of_size(KEPT + 1) == signal_count && !count_of_size(CHURNED) && is_whole());
}

static void jump_out(int number)
{
    siglongjmp(escape, number);
}

static void *churn_a_little(void *unused)
{
    churn_once();
    return unused;
}

/* Until a jump has left a lock held for good. */
static void jumps(void)
{
    if (!sigsetjmp(escape, true))
        start_timer(jump_out);
    while (!records.dropped_blocks)
        churn_once();
    signal(SIGALRM, SIG_IGN);
    on_thread(churn_a_little, 1 << 20);
    CHECK(!is_whole());
}

static uintptr_t call_plugin(int flags)
{
    void *plugin = dlopen(plugin_path, RTLD_NOW | flags);
    uintptr_t given = hidden(malloc(KEPT));
    uintptr_t block = hidden(((void *(*)(uintptr_t))dlsym(plugin, "plugin_replace"))(given));
    CHECK(!count_of_size(KEPT) && !record_of(block).stack->unloaded);
    dlclose(plugin);
    return block;
}

static void unloading(void)
{
    for (int i = 0; i < 4; i++)
        CHECK(record_of(call_plugin(i < 2 ? 0 : RTLD_DEEPBIND)).stack->unloaded == 1);
}

/* What each unloading has to look through must not grow with every one. */
static void reloading(void)
{
    enum {
        LOADINGS = 200
    };
    for (int i = 0; i < LOADINGS; i++)
        CHECK(record_of(call_plugin(0)).stack->unloaded == 1);
    uint32_t distinct = 0;
    for (uint32_t number = 1; number <= records.stack_count; number++)
        distinct += stack_numbered(number)->number == number;
    CHECK(distinct < LOADINGS);
}

/* Its tables put the return address far above the top of any stack. */
void *call_with_false_tables(size_t size, void *(*function)(size_t));
extern const char false_tables_end[];
#ifdef __x86_64__
#define CALL "push %rax\n.cfi_def_cfa_offset 32768\ncall *%rsi\npop %rcx\n"
#else
#define CALL                                                                                       \
    "str x30, [sp, #-16]!\n.cfi_def_cfa_offset 32768\n.cfi_offset x30, -16\nblr x1\n"              \
    "ldr x30, [sp], #16\n"
#endif
__asm__(".pushsection .text\n.globl call_with_false_tables, false_tables_end\n.balign 4\n"
        "call_with_false_tables:\n.cfi_startproc\n" CALL "ret\n.cfi_endproc\n"
        "false_tables_end:\n.popsection");

static void in_coroutine(void)
{
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (void *)call_with_false_tables, false_tables_end - (char *)call_with_false_tables);
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    __builtin___clear_cache(code, code + 4096);
    __typeof__(&call_with_false_tables) callers[] = {call_with_false_tables, (void *)code};
    for (int i = 0; i < 4; i++) {
        const struct wire_stack *stack = record_of(hidden(callers[i % 2](KEPT, malloc))).stack;
        CHECK(stack->frame_count == 1 && stack->is_cut && stack->unloaded == (i % 2U));
        ROUND_TRIP(malloc(KEPT), KEPT, free(p));
    }
}

static void odd_stacks(void)
{
    for (int i = 0; i < 2; i++) {
        char *stack = mmap(NULL, 2 * STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(stack, STACK_SIZE, PROT_READ | PROT_WRITE);
        ucontext_t own, coroutine;
        getcontext(&coroutine);
        coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
        coroutine.uc_link = &own;
        makecontext(&coroutine, in_coroutine, 0);
        swapcontext(&own, &coroutine);
    }
    on_thread(churn_a_little, PTHREAD_STACK_MIN);
}

static void outgrow_the_recorder(void)
{
    errno = EDOM;
    for (int i = 0; i < 500000; i++)
        CHECK(hidden(malloc(CHURNED)));
    CHECK(errno == EDOM && records.dropped_blocks);
    CHECK(count_of_size(CHURNED) + records.dropped_blocks == 500000);
}

static void no_room(void)
{
    setrlimit(RLIMIT_AS, &(struct rlimit){0, 0});
    outgrow_the_recorder();
}

static void filtered(void)
{
    struct sock_filter only_exit[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, only_exit}));
    outgrow_the_recorder();
    _exit(0);
}

static void double_free(void)
{
    uintptr_t block = hidden(malloc(KEPT));
    const struct wire_stack *allocated_at = record_of(block).stack;
    free((void *)hidden((void *)block));
    CHECK(!records.bad_free.address);
    free((void *)hidden((void *)block));
    const struct wire_bad_free *bad = &records.bad_free;
    CHECK(bad->address == block && bad->tid == getpid() && bad->has_returned);
    CHECK(bad->earlier.size == KEPT && stack_numbered(bad->earlier.allocated_at) == allocated_at);
    CHECK(stack_numbered(bad->earlier.freed_at)->frames[0] <
          stack_numbered(bad->freed_at)->frames[0]);
}

static void footprint(void)
{
    enum {
        COUNT = 1000000
    };
    for (int i = 0; i < COUNT; i++)
        hidden(malloc(24));
    uint64_t mapped = 0;
    for (int i = 0; i < WIRE_RECORDER_MAPPINGS; i++)
        mapped += records.mappings[i].size;
    CHECK(count_of_size(24) >= COUNT && mapped <= 32 * COUNT);
}

static void state(void)
{
    free((void *)hidden(malloc(1)));
    printf("%u\n", records.state);
}

int main(int argc, char **argv)
{
#define CASE(name) {#name, name},
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(stacks) CASE(forks) CASE(signals) CASE(jumps) CASE(unloading) CASE(reloading)
                     CASE(odd_stacks) CASE(no_room) CASE(filtered) CASE(double_free) CASE(footprint)
                         CASE(state)};
    plugin_path = argv[argc - 1];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
