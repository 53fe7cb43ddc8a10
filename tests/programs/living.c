/*
 * A process to be dumped. It takes the steps that its arguments name, says "ready", and lives until
 * its stdin ends. Then it says which signals its own handlers saw.
 *
 * Threads spin until they are in place, so one that sleeps has arrived where it will stay.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define STEP __attribute__((noinline)) static void
#define ROUTINE __attribute__((noinline)) static void *

static char **arguments;
static pthread_mutexattr_t attributes;
static pthread_mutex_t mutexes[2];
static atomic_int holders, signals_seen, rounds;
static int is_timed;

static void check(int holds)
{
    if (!holds)
        abort();
}

static pthread_t start(const char *name, void *(*routine)(void *), intptr_t argument)
{
    pthread_t thread;
    check(pthread_create(&thread, NULL, routine, (void *)argument) == 0);
    pthread_setname_np(thread, name);
    return thread;
}

static void say_ready(void)
{
    puts("ready");
    fflush(stdout);
}

static void count_signal(int number)
{
    (void)number;
    signals_seen++;
}

ROUTINE idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

ROUTINE lock_both(void *argument)
{
    intptr_t own = (intptr_t)argument;
    pthread_mutex_lock(&mutexes[own]);
    for (holders++; holders < 2;)
        sched_yield();
    if (is_timed && own)
        pthread_mutex_timedlock(&mutexes[!own], &(struct timespec){time(NULL) + 1000});
    else
        pthread_mutex_lock(&mutexes[!own]); /* @second-lock */
    abort();
}

ROUTINE await_condition(void *unused)
{
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutexes[0]);
    for (holders++;;)
        pthread_cond_wait(&condition, &mutexes[0]);
    return unused;
}

ROUTINE await_signals(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    for (;;)
        signals_seen += sigwaitinfo(&all, NULL) > 0;
    return unused;
}

ROUTINE keep_cancelling(void *unused)
{
    for (void *result;; rounds++) {
        pthread_t thread = start("brief", idle, 0);
        check(setuid(getuid()) == 0 && pthread_cancel(thread) == 0);
        check(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
        usleep(500);
    }
    return unused;
}

ROUTINE keep_allocating(void *unused)
{
    for (size_t size = 0;; size = (size + 4099) % 65536) {
        void *volatile block = malloc(size + 1);
        free(block);
        usleep(100);
    }
    return unused;
}

/* Only a dump's stop makes it leave the CPU of its own will. */
ROUTINE crash_when_woken(void *nowhere)
{
    struct rusage before, now;
    getrusage(RUSAGE_THREAD, &before);
    holders++;
    do
        getrusage(RUSAGE_THREAD, &now);
    while (now.ru_nvcsw == before.ru_nvcsw);
    *(volatile int *)nowhere = 1;
    return NULL;
}

ROUTINE nap(void *unused)
{
    for (;; rounds++)
        check(usleep(1000) == 0);
    return unused;
}

static long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* It is often seen awake, and then found asleep a moment later. It ends with stdin. */
ROUTINE poll_events(void *unused)
{
    int epoll = epoll_create1(0), count;
    check(epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){EPOLLIN}) == 0);
    for (long began;
         began = now_us(), !(count = epoll_wait(epoll, &(struct epoll_event){0}, 1, 10));) {
        check(now_us() - began >= 9000); /* a timeout that is put back is in whole milliseconds */
        for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 200;)
            continue;
    }
    check(count == 1);
    return unused;
}

/* A dump leaves it asleep, with a block in its cache and another that only its stack holds. */
ROUTINE receive(void *unused)
{
    int sockets[2];
    check(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    void *volatile kept = malloc(777);
    void *volatile freed = malloc(555);
    free(freed);
    check(recv(sockets[0], &(char){0}, 1, MSG_WAITALL) == 1);
    free(kept);
    return unused;
}

/* It makes a dump of the heap last long enough for a test to act in the middle. */
STEP fill_heap(void)
{
    static void **chain;
    for (int i = 0; i < 2000000; i++) {
        void **link = malloc(sizeof *link);
        *link = chain;
        chain = link;
    }
}

/* It is left asleep until the child ends, and then replaces the program. */
ROUTINE exec_after_child(void *unused)
{
    int sockets[2];
    check(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    if (fork() == 0)
        pause();
    close(sockets[1]);
    recv(sockets[0], &(char){0}, 1, MSG_WAITALL);
    execlp("echo", "echo", "replaced", NULL);
    return unused;
}

/* Says how the main thread's call ended, and after how many milliseconds. */
STEP sleep_in(const char *call)
{
    struct timespec start, end;
    int epoll = epoll_create1(0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL);
    say_ready();
    clock_gettime(CLOCK_MONOTONIC, &start);
    int result = *call == 'e'   ? epoll_wait(epoll, &(struct epoll_event){0}, 1, 4000)
                 : *call == 's' ? select(0, NULL, NULL, NULL, &(struct timeval){4})
                                : nanosleep(&(struct timespec){4}, NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%s after %ld\n", result ? strerror(errno) : "timed out",
           (end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000);
    exit(0);
}

/* The parent of a vfork takes no signal and no ptrace stop until its child is gone. */
ROUTINE await_vfork_child(void *unused)
{
    if (vfork() == 0) { /* NOLINT(*.vfork) */
        pause();        /* NOLINT(*.Vfork) */
        _exit(0);
    }
    return idle(unused);
}

ROUTINE serve(void *unused)
{
    say_ready();
    for (char byte; read(STDIN_FILENO, &byte, 1) != 0;)
        continue;
    printf("%d signals, %d rounds\n", signals_seen, rounds);
    exit(0);
    return unused;
}

STEP block_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
}

STEP deadlock(void)
{
    for (int i = 0; i < 2; i++)
        pthread_mutex_init(&mutexes[i], &attributes);
    start("left", lock_both, 0);
    start("right", lock_both, 1);
}

STEP lock_twice(void)
{
    pthread_mutex_lock(&mutexes[0]);
    say_ready();
    pthread_mutex_lock(&mutexes[0]);
}

STEP hold_mutex_of_condition(void)
{
    start("waiter", await_condition, 0);
    while (!holders || pthread_mutex_trylock(&mutexes[0]) != 0)
        sched_yield();
}

STEP exec_for_ever(void)
{
    if (!getenv("HAS_EXECED"))
        say_ready();
    setenv("HAS_EXECED", "", 1);
    for (int i = 0; i < 4; i++)
        usleep(5000);
    execv(arguments[0], arguments);
}

STEP catch_everything(void)
{
    for (int number = 1; number <= SIGRTMAX; number++)
        signal(number, count_signal);
}

/* As a runtime does that bypasses libc, and so the hook. */
STEP steal_urg(void)
{
    uint64_t action[4];
    signal(SIGUSR1, count_signal);
    syscall(SYS_rt_sigaction, SIGUSR1, NULL, action, sizeof(uint64_t));
    syscall(SYS_rt_sigaction, SIGURG, action, NULL, sizeof(uint64_t));
}

static void take_step(const char *step)
{
#define ON(name, ...)                                                                              \
    if (strcmp(step, name) == 0) {                                                                 \
        __VA_ARGS__;                                                                               \
        return;                                                                                    \
    }
    ON("block_signals", block_signals())
    ON("block_stop_signal", syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){1UL << 32}, 0, 8))
    ON("block_raw", syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){~(1UL << 32)}, 0, 8))
    ON("block_urg", sigprocmask(SIG_BLOCK, &(sigset_t){{1UL << (SIGURG - 1)}}, NULL))
    ON("hold_back_stop", sigprocmask(SIG_BLOCK, &(sigset_t){{1UL << (SIGTSTP - 1)}}, NULL),
       raise(SIGTSTP))
    ON("unblock_all", syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){0}, 0, 8))
    ON("catch_urg", signal(SIGURG, count_signal))
    ON("steal_urg", steal_urg())
    ON("vforker", start("vforker", await_vfork_child, 0))
    ON("ignore_urg", signal(SIGURG, SIG_IGN))
    ON("catch_chld", signal(SIGCHLD, count_signal))
    ON("catch_everything", catch_everything())
    ON("wipe_environment", for (char **at = environ; *at; at++) **at = 0)
    ON("undumpable", prctl(PR_SET_DUMPABLE, 0))
    ON("normal", pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_NORMAL))
    ON("recursive", pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE))
    ON("inheriting", pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT))
    ON("robust", pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST))
    ON("timed", is_timed = 1)
    ON("deadlock", deadlock())
    ON("lock_twice", lock_twice())
    ON("wait_for_main", pthread_mutex_init(&mutexes[0], &attributes),
       pthread_mutex_lock(&mutexes[0]), start("waiter", lock_both, 0))
    ON("condition", hold_mutex_of_condition())
    ON("idler", start("idler", idle, 0))
    ON("hostile_name", start("\033[2J\xff\n", idle, 0))
    ON("sigwaiter", start("sigwaiter", await_signals, 0))
    ON("load", start("canceller", keep_cancelling, 0), start("allocator", keep_allocating, 0))
    ON("crash_when_woken", start("crasher", crash_when_woken, 0); while (!holders) sched_yield())
    ON("napper", start("napper", nap, 0))
    ON("poller", start("poller", poll_events, 0))
    ON("poll_alone", say_ready(), poll_events(NULL))
    ON("receiver", start("receiver", receive, 0))
    ON("fill_heap", fill_heap())
    ON("exec_after_child", start("replacer", exec_after_child, 0))
    ON("epoll_wait", sleep_in(step))
    ON("select", sleep_in(step))
    ON("nanosleep", sleep_in(step))
    ON("exec_for_ever", exec_for_ever())
    ON("exit_main", start("server", serve, 0), pthread_exit(NULL))
    abort();
}

int main(int argc, char **argv)
{
    arguments = argv;
    pthread_mutexattr_init(&attributes);
    for (int i = 1; i < argc; i++)
        take_step(argv[i]);
    serve(NULL);
}
