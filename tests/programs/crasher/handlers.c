/* Programs with signal handlers of their own. An argument is a signal's number, unless noted. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <threads.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

static int number_in(const char *argument)
{
    return (int)strtol(argument, NULL, 10);
}

static void install(int number, void (*handler)(int), unsigned flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags};
    REQUIRE(sigaction(number, &action, NULL) == 0);
}

static void log_signal(UNUSED int number)
{
    static const char text[] = "handler ran\n";
    REQUIRE(write(STDOUT_FILENO, text, sizeof text - 1) > 0);
}

STEP(with_returning_handler)
{
    install(number_in(argument), log_signal, 0);
    proceed(rest);
}

STEP(with_one_shot_handler)
{
    install(number_in(argument), log_signal, SA_RESETHAND);
    proceed(rest);
}

static const char *way_to_give_up;

OPAQUE static void log_and_give_up(int number)
{
    log_signal(number);
    signal(number, SIG_DFL);
    if (strcmp(way_to_give_up, "raise") == 0)
        raise(number);
    if (strcmp(way_to_give_up, "kill") == 0)
        kill(getpid(), number);
    if (strcmp(way_to_give_up, "abort") == 0)
        abort();
    if (strcmp(way_to_give_up, "exit") == 0)
        _exit(3);
}

/* For SIGSEGV. The argument is how it ends: raise, kill, abort, exit or return. */
STEP(with_logging_handler)
{
    way_to_give_up = argument;
    install(SIGSEGV, log_and_give_up, 0);
    proceed(rest);
}

STEP(with_nested_logging_handler)
{
    way_to_give_up = argument;
    install(SIGSEGV, log_and_give_up, SA_NODEFER | SA_ONSTACK);
    proceed(rest);
}

static void repair(UNUSED int number, siginfo_t *info, UNUSED void *context)
{
    if (mprotect(info->si_addr, 1, PROT_WRITE) != 0)
        signal(SIGSEGV, SIG_DFL);
}

STEP(after_repaired_fault)
{
    struct sigaction action = {.sa_sigaction = repair, .sa_flags = SA_SIGINFO};
    REQUIRE(sigaction(SIGSEGV, &action, NULL) == 0);
    volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(page != MAP_FAILED);
    *page = 1;
    proceed(rest);
}

static sigjmp_buf escape;

static void jump_out(UNUSED int number)
{
    siglongjmp(escape, 1);
}

/* Runs the next step under a handler that jumps out of it, then the others under the default. */
STEP(after_escaping)
{
    install(number_in(argument), jump_out, 0);
    if (!sigsetjmp(escape, true))
        proceed((char *[]){rest[0], NULL});
    install(number_in(argument), SIG_DFL, 0);
    proceed(rest + 1);
}

STEP(after_jumping_out_of_a_block)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGSEGV);
    if (!sigsetjmp(escape, true)) {
        sigprocmask(SIG_BLOCK, &only, NULL);
        siglongjmp(escape, 1);
    }
    proceed(rest);
}

STEP(after_raising)
{
    raise(number_in(argument));
    proceed(rest);
}

STEP(after_resetting_signals)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    proceed(rest);
}

STEP(after_ignoring)
{
    install(number_in(argument), SIG_IGN, 0);
    proceed(rest);
}

static void block_everything(void)
{
    sigset_t all;
    sigfillset(&all);
    REQUIRE(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
}

STEP(after_blocking_everything)
{
    block_everything();
    proceed(rest);
}

/* Lets a signal from outside become pending, and only then collects it. */
STEP(collect_pending)
{
    puts("ready");
    sigset_t pending;
    while (sigpending(&pending) == 0 && !sigismember(&pending, number_in(argument)))
        usleep(1000);
    siginfo_t info;
    REQUIRE(sigwaitinfo(&pending, &info) > 0);
    printf("signal %d from %d\n", info.si_signo, info.si_pid);
    proceed(rest);
}

STEP(collect_by_waiting)
{
    sigset_t all;
    sigfillset(&all);
    puts("ready");
    siginfo_t info;
    REQUIRE(sigwaitinfo(&all, &info) == number_in(argument));
    printf("signal %d from %d\n", info.si_signo, info.si_pid);
    proceed(rest);
}

OPAQUE static int c11_thread_main(void *steps)
{
    proceed(steps);
    return -7;
}

STEP(on_c11_thread)
{
    thrd_t thread;
    int result;
    REQUIRE(thrd_create(&thread, c11_thread_main, rest) == thrd_success);
    REQUIRE(thrd_join(thread, &result) == thrd_success && result == -7);
}
