/* `footprint SCENARIO [NUMBER]`: programs that depend on what is in their address space. */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    SMALL_STACK = 32 * 1024,
    ROOMY_STACK = 256 * 1024,
    PAGE = 4096
};

static volatile uintptr_t raiser_frame;
static bool has_guards = true;

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static pthread_t start(void *(*function)(void *), void *argument, size_t stack_size)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    if (!has_guards)
        pthread_attr_setguardsize(&attributes, 0);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, function, argument) != 0)
        exit(2);
    return thread;
}

static void start_idlers(long count)
{
    while (count--)
        start(idle, NULL, SMALL_STACK);
}

static void print_status(const char *label)
{
    FILE *file = fopen("/proc/self/status", "re");
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, label, strlen(label)) == 0)
            printf("%ld\n", atol(line + strlen(label)));
    }
    fclose(file);
}

static void read_all_anonymous_memory(void)
{
    FILE *map = fopen("/proc/self/maps", "re");
    for (char line[512]; fgets(line, sizeof line, map);) {
        char *rest;
        uintptr_t at = strtoul(line, &rest, 16);
        uintptr_t end = strtoul(rest + 1, &rest, 16);
        for (; rest[1] == 'r' && !strpbrk(rest, "/[") && at < end; at += PAGE)
            (void)*(volatile char *)at;
    }
    fclose(map);
}

static void lock_all(long limit_kib)
{
    static char room[PAGE * 64];
    struct rlimit limit = {(rlim_t)limit_kib * 1024, (rlim_t)limit_kib * 1024};
    if (!limit_kib)
        print_status("VmSize:");
    else if (setrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        printf("%d\n", mlockall(MCL_CURRENT | MCL_FUTURE));
    unsigned char resident[2] = {0};
    mincore(room + sizeof room / 2 - (uintptr_t)room % PAGE, 1, resident);
    printf("%d\n", resident[0] & 1);
}

static void use_much_stack(int number)
{
    volatile char buffer[100 * 1024];
    for (size_t i = sizeof buffer; i-- > 0;)
        buffer[i] = (char)number;
    printf("on the same stack: %d\n", raiser_frame - (uintptr_t)buffer < ROOMY_STACK);
}

static void *raise_some(void *unused)
{
    raiser_frame = (uintptr_t)__builtin_frame_address(0);
    const int numbers[] = {SIGUSR1, SIGRTMAX, SIGBUS};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction action = {.sa_handler = use_much_stack, .sa_flags = SA_ONSTACK};
        sigaction(numbers[i], &action, NULL);
        raise(numbers[i]);
    }
    return unused;
}

/* The kernel builds the second frame before the first handler has run an instruction. */
static void *raise_two_at_once(void *unused)
{
    raiser_frame = (uintptr_t)__builtin_frame_address(0);
    sigset_t both = {0};
    sigaddset(&both, SIGUSR1);
    sigaddset(&both, SIGUSR2);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = use_much_stack, .sa_flags = SA_ONSTACK},
              NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = use_much_stack}, NULL);
    pthread_sigmask(SIG_BLOCK, &both, NULL);
    raise(SIGUSR1);
    raise(SIGUSR2);
    pthread_sigmask(SIG_UNBLOCK, &both, NULL);
    return unused;
}

static void raise_on_coroutine(void)
{
    static ucontext_t home, away;
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = malloc(ROOMY_STACK), .ss_size = ROOMY_STACK};
    away.uc_link = &home;
    makecontext(&away, (void (*)(void))(void *)raise_some, 0);
    swapcontext(&home, &away);
}

static void on_both_threads(void *(*function)(void *))
{
    function(NULL);
    pthread_join(start(function, NULL, ROOMY_STACK), NULL);
}

__attribute__((noinline)) static void hand_out_blocks(void)
{
    for (int i = 0; i < 8; i++)
        pthread_detach(start(idle, malloc(100), ROOMY_STACK));
}

int main(int argc, char **argv)
{
    long number = argc > 2 ? atol(argv[2]) : 0;
#define ON(name, ...)                                                                              \
    if (argc > 1 && strcmp(argv[1], name) == 0) {                                                  \
        __VA_ARGS__;                                                                               \
        return 0;                                                                                  \
    }
    /* From glibc 2.42, libc's own guards lie in memory that the map calls readable. */
    ON("read_memory", has_guards = false, start_idlers(40), read_all_anonymous_memory())
    ON("address_space", start_idlers(number), print_status("VmSize:"))
    ON("lock", lock_all(number))
    ON("lock_with_threads", start_idlers(3), lock_all(number))
    ON("handlers", on_both_threads(raise_some))
    ON("handlers_at_once", on_both_threads(raise_two_at_once))
    ON("handlers_on_coroutine", raise_on_coroutine())
    ON("thread_arguments", hand_out_blocks())
    return 2;
}
