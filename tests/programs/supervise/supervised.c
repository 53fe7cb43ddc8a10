/* What a program may do under a supervisor. It takes the steps that its arguments name. */
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define STEP __attribute__((noinline)) static void

struct coupon {
    long id;
    int percent_off;
};

static struct coupon *volatile no_coupon;
static char **steps;
static pthread_barrier_t together;
static sigjmp_buf probing;
static volatile int deeper = 1;

static void say(const char *words)
{
    (void)!write(STDOUT_FILENO, words, strlen(words));
}

STEP fault(void)
{
    no_coupon->percent_off = 10;
}

STEP fail_assertion(void)
{
    assert(no_coupon != NULL);
}

STEP overflow(void)
{
    volatile char frame[256] = {0};
    if (deeper)
        overflow();
    (void)frame[0];
}

STEP idle(void)
{
    for (;;)
        pause();
}

static void *meet_and_run(void *step)
{
    pthread_barrier_wait(&together);
    ((void (*)(void))step)();
    return NULL;
}

static void run_on_threads(void (*step)(void))
{
    pthread_t thread;
    pthread_barrier_init(&together, NULL, 4);
    for (int i = 0; i < 3; i++)
        pthread_create(&thread, NULL, meet_and_run, (void *)step);
    pthread_barrier_wait(&together);
}

STEP threads(void)
{
    run_on_threads(idle);
}

STEP fault_on_threads(void)
{
    run_on_threads(fault);
    pthread_exit(NULL);
}

static void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void give_up(int number)
{
    (void)number;
    abort();
}

static void recover(int number)
{
    siglongjmp(probing, number);
}

STEP reraising_handler(void)
{
    signal(SIGSEGV, raise_again);
}

STEP aborting_handler(void)
{
    signal(SIGSEGV, give_up);
}

STEP probe(void)
{
    signal(SIGSEGV, recover);
    for (volatile int i = 0; i < 100; i++) {
        if (!sigsetjmp(probing, 1))
            (void)*(volatile long *)&no_coupon->id;
    }
    signal(SIGSEGV, SIG_DFL);
}

STEP not_dumpable(void)
{
    prctl(PR_SET_DUMPABLE, 0);
}

STEP ready(void)
{
    say("ready\n");
}

STEP read_line(void)
{
    char byte = 0;
    while (byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1)
        continue;
}

static void tell(int number, siginfo_t *info, void *context)
{
    char line[64];
    (void)context;
    snprintf(line, sizeof line, "signal %d from %d\n", number, info->si_pid);
    say(line);
}

STEP tell_signals(void)
{
    const int told[] = {SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGTERM, SIGWINCH};
    struct sigaction action = {.sa_sigaction = tell, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof told / sizeof *told; i++)
        sigaction(told[i], &action, NULL);
}

STEP wait_for_events(void)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    int result = epoll_wait(epoll_create1(EPOLL_CLOEXEC), &(struct epoll_event){0}, 1, 500);
    int error = errno;
    clock_gettime(CLOCK_MONOTONIC, &end);
    long ms = (end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000;
    say(result < 0 && error == EINTR ? "interrupted\n" : ms < 498 ? "early\n" : "timed out\n");
}

static void tell_end_of(pid_t child)
{
    int status;
    char line[32];
    waitpid(child, &status, 0);
    snprintf(line, sizeof line, "child: %d\n", WTERMSIG(status));
    say(line);
    exit(0);
}

STEP in_child(void)
{
    pid_t child = fork();
    if (child)
        tell_end_of(child);
}

STEP in_spawned(void)
{
    pid_t child = 0;
    posix_spawn(&child, "/proc/self/exe", NULL, NULL, steps, environ);
    tell_end_of(child);
}

static void *execute(void *unused)
{
    execv("/proc/self/exe", steps);
    return unused;
}

STEP exec_on_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, execute, NULL);
    idle();
}

STEP in_daemon(void)
{
    if (fork())
        exit(7);
}

STEP own_group(void)
{
    setpgid(0, 0);
}

STEP close_output(void)
{
    close(STDOUT_FILENO);
}

STEP kill_self(void)
{
    raise(SIGKILL);
}

STEP exit_2(void)
{
    exit(2);
}

int main(int argc, char **argv)
{
#define NAMED(step)                                                                                \
    {                                                                                              \
#step, step                                                                                \
    }
    static const struct {
        const char *name;
        void (*take)(void);
    } known[] = {
        NAMED(fault),
        NAMED(fail_assertion),
        NAMED(overflow),
        NAMED(idle),
        NAMED(threads),
        NAMED(fault_on_threads),
        NAMED(reraising_handler),
        NAMED(aborting_handler),
        NAMED(probe),
        NAMED(not_dumpable),
        NAMED(ready),
        NAMED(read_line),
        NAMED(tell_signals),
        NAMED(wait_for_events),
        NAMED(in_child),
        NAMED(in_spawned),
        NAMED(exec_on_thread),
        NAMED(in_daemon),
        NAMED(own_group),
        NAMED(close_output),
        NAMED(kill_self),
        NAMED(exit_2),
    };
    for (steps = argv + 1; steps < argv + argc; steps++) {
        size_t i = 0;
        while (strcmp(known[i].name, *steps) != 0) {
            if (++i == sizeof known / sizeof *known)
                return 64;
        }
        known[i].take();
    }
}
