/*
 * A process to be dumped. It takes the steps that its arguments name, says "ready", and lives until
 * its stdin ends. Then it says which signals its own handlers saw.
 *
 * Threads spin until they are in place, so one that sleeps has arrived where it will stay.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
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

/* No signal comes to it but a stop, so it wakes as a dump lets go of it. */
ROUTINE crash_when_woken(void *nowhere)
{
    pause();
    *(volatile int *)nowhere = 1;
    return NULL;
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
    ON("unblock_all", syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){0}, 0, 8))
    ON("catch_urg", signal(SIGURG, count_signal))
    ON("steal_urg", steal_urg())
    ON("vforker", start("vforker", await_vfork_child, 0))
    ON("ignore_urg", signal(SIGURG, SIG_IGN))
    ON("catch_chld", signal(SIGCHLD, count_signal))
    ON("catch_everything", catch_everything())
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
    ON("crash_when_woken", start("crasher", crash_when_woken, 0))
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
