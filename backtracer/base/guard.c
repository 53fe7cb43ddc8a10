#include "backtracer/base/guard.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "backtracer/base/macros.h"

/* Under AddressSanitizer a fault must reach the sanitizer, or the tests would never see it. */
#ifdef __SANITIZE_ADDRESS__
#define CATCH_FAULTS false
#else
#define CATCH_FAULTS true
#endif

static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

static _Thread_local sigjmp_buf *innermost;
static bool catching;
static _Thread_local volatile enum guard_outcome last_failure;

static void on_fault(int number)
{
    if (innermost)
        guard_abandon(GUARD_CRASHED);
    signal(number, SIG_DFL);
    raise(number);
}

void guard_catch_faults(void)
{
    if (!CATCH_FAULTS || catching)
        return;
    static char stack[64 * 1024];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);

    /* With SA_NODEFER the mask never changes, so a guard need not save it. */
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK | SA_NODEFER};
    for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
        sigaction(fault_signals[i], &action, NULL);
    catching = true;
}

void guard_remove_fault_signals(sigset_t *signals)
{
    for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
        sigdelset(signals, fault_signals[i]);
}

enum guard_outcome guard_run(void (*step)(void *argument), void *argument)
{
    guard_catch_faults();

    sigjmp_buf here;
    sigjmp_buf *outer = innermost;
    if (sigsetjmp(here, 0)) {
        innermost = outer;
        return last_failure;
    }
    innermost = &here;
    step(argument);
    innermost = outer;
    return GUARD_FINISHED;
}

enum guard_outcome guard_last_failure(void)
{
    return last_failure;
}

void guard_abandon(enum guard_outcome outcome)
{
    last_failure = outcome;
    if (innermost)
        siglongjmp(*innermost, 1);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, guard_outcome_text(outcome));
    _exit(1);
}

void guard_forget_all(void)
{
    innermost = NULL;
}

const char *guard_outcome_text(enum guard_outcome outcome)
{
    return outcome == GUARD_OUT_OF_MEMORY ? "ran out of memory" : "crashed";
}
