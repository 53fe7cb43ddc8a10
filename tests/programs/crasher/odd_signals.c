/* Ways of handling signals that once made the hook silent, or changed how a program died. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

/* The old MINSIGSTKSZ, which the kernel takes although a modern signal frame may not fit. */
STEP(with_tiny_signal_stack)
{
    static char memory[2048];
    stack_t read_back;
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof memory}, NULL) == 0);
    REQUIRE(sigaltstack(NULL, &read_back) == 0 && read_back.ss_sp == memory);
    proceed(rest);
}

static sigjmp_buf escape;
static volatile sig_atomic_t may_escape = true;

static void escape_once(UNUSED int number)
{
    if (may_escape)
        siglongjmp(escape, 1);
}

/* As a test framework does. The handler returns from any later abort. */
STEP(after_escaped_abort)
{
    signal(SIGABRT, escape_once);
    if (!sigsetjmp(escape, true))
        abort();
    may_escape = false;
    REQUIRE(raise(SIGABRT) == 0);
    proceed(rest);
}

STEP(suspend_with_segv_pending)
{
    sigset_t mask;
    sigfillset(&mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    raise(SIGSEGV);
    sigemptyset(&mask);
    sigsuspend(&mask);
}

static volatile bool child_is_running;

static void *trap_in_vfork_child(void *nothing)
{
    /* NOLINTBEGIN: the child is meant to do what a vfork child must not. */
    if (vfork() == 0) {
        child_is_running = true;
        __builtin_trap();
    }
    /* NOLINTEND */
    return nothing;
}

/* The two share their memory, and so everything that the hook keeps. */
STEP(with_crashing_vfork_child)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, trap_in_vfork_child, NULL) == 0);
    while (!child_is_running)
        continue;
    usleep(2000);
    proceed(rest);
}
