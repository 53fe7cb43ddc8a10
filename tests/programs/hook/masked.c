/*
 * `masked SCENARIO`: faults and aborts while their signals are blocked, and programs that only look
 * as if they might. It builds with musl too.
 */
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* sighold */

static int *volatile nowhere;
static volatile int depth;
static sigjmp_buf escape;

__attribute__((noinline)) static void fault(void)
{
    *nowhere = 1; /* @masked_fault */
}

__attribute__((noinline)) static int recurse(void)
{
    return depth++ < 0 ? 0 : recurse() + depth;
}

static void block(int number)
{
    sigset_t set;
    sigfillset(&set);
    if (number) {
        sigemptyset(&set);
        sigaddset(&set, number);
    }
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

static void install(int number, void (*handler)(int), int with_full_mask)
{
    struct sigaction action = {.sa_handler = handler};
    if (with_full_mask)
        sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

static void say(int number)
{
    printf("handler for %d\n", number);
}

static void say_and_abort(int number)
{
    say(number);
    abort();
}

static void say_and_fault(int number)
{
    say(number);
    fault();
}

static void say_and_jump(int number)
{
    say(number);
    siglongjmp(escape, 1);
}

static void *run_function(void *function)
{
    ((void (*)(void))function)();
    return NULL;
}

static void on_thread(void (*function)(void), const pthread_attr_t *attributes)
{
    pthread_t thread;
    pthread_create(&thread, attributes, run_function, (void *)function);
    pthread_join(thread, NULL);
}

__attribute__((noinline)) static void fail_assertion(void)
{
    assert(nowhere);
}

static void run_value(union sigval function)
{
    run_function(function.sival_ptr);
}

static void on_timer(void *function, long interval)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_value.sival_ptr = function};
    event.sigev_notify_function = run_value;
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    timer_settime(timer, 0, &(struct itimerspec){{0, interval}, {0, 1000}}, NULL);
    while (!interval || depth < 200)
        usleep(1000);
}

static void count(void)
{
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    depth += sigismember(&mask, SIGSEGV);
}

static void with_mask_attribute(int is_full)
{
#ifdef __GLIBC__
    sigset_t set;
    (is_full ? sigfillset : sigemptyset)(&set);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &set);
    on_thread(fault, &attributes);
#endif
    (void)is_full;
}

static void fault_and_escape(int restores_mask)
{
    install(SIGSEGV, say_and_jump, 0);
    for (volatile int i = 0; i < 3; i++) {
        if (!sigsetjmp(escape, restores_mask))
            fault();
    }
}

static void collect_abort(void)
{
    sigset_t pending;
    int number = 0;
    raise(SIGABRT);
    sigpending(&pending);
    sigwait(&pending, &number);
    printf("collected %d\n", number);
}

static void take(const char *scenario)
{
#define ON(name, ...)                                                                              \
    if (strcmp(scenario, name) == 0) {                                                             \
        __VA_ARGS__;                                                                               \
        return;                                                                                    \
    }
    ON("abort", block(0), on_thread(abort, NULL))
    ON("assert", block(0), on_thread(fail_assertion, NULL))
    ON("abort_past_handler", install(SIGABRT, say, 0), block(0), abort())
    ON("abort_in_own_handler", install(SIGABRT, say, 0), install(SIGUSR1, say_and_abort, 1),
       raise(SIGUSR1))
    ON("handler_aborts", install(SIGSEGV, say_and_abort, 1), fault())
    ON("fault_in_handler", install(SIGALRM, say_and_fault, 1), raise(SIGALRM))
    ON("fault_in_real_time_handler", install(SIGRTMAX, say_and_fault, 1), raise(SIGRTMAX))
    ON("fault_in_own_handler", install(SIGSEGV, say_and_fault, 0), fault())
    ON("fault_blocked_alone", install(SIGSEGV, say_and_abort, 0), block(SIGSEGV), fault())
    ON("fault_on_hold", sighold(SIGSEGV), fault())
    ON("fault_after_bare_jump", fault_and_escape(0))
    ON("fault_on_timer", on_timer((void *)fault, 0))
    ON("overflow_on_timer", on_timer((void *)recurse, 0))
    ON("fault_under_attribute", with_mask_attribute(1))
    ON("unblocked_by_attribute", install(SIGSEGV, say_and_abort, 0), block(0),
       with_mask_attribute(0))
    ON("escapes", fault_and_escape(1))
    ON("escapes_beside_a_blocked_signal", block(SIGTERM), fault_and_escape(1))
    ON("escapes_beside_the_sentinel", block(SIGSTKFLT), fault_and_escape(1))
    ON("collects_abort", block(0), collect_abort())
    ON("many_timer_calls", on_timer((void *)count, 100000))
    _exit(2);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    take(argv[argc - 1]);
    puts("survived");
    fflush(stdout);
    _exit(0);
}
