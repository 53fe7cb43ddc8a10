#include "runtime-hook/crash/backstop.h"

#include <sys/time.h>

#include "protocol/signal_names.h"
#include "runtime-hook/crash/sys.h"

enum {
    REPEAT_MICROSECONDS = 20000
};

#define LAST_MOMENT MILLISECONDS(240)

static volatile struct {
    int64_t at;
    int number;
} forced_death;

/* A wild write may have reached our own variables, and left us in a loop that makes no call. */
static void on_alarm(int number, siginfo_t *info, void *context)
{
    (void)info;
    (void)context;
    if (sys_now() < forced_death.at)
        return;
    number = forced_death.number;
    sys_sigaction(number, &(struct sys_action){0}, NULL);
    sys_sigprocmask(SIG_UNBLOCK, SIGNAL_BIT(number), NULL);
    SYS(tgkill, sys_getpid(), sys_gettid(), number);
    sys_exit(SHELL_SIGNAL_STATUS + number);
}

static void on_trapped_syscall(int number, siginfo_t *info, void *context)
{
    (void)number;
    if (info->si_code > 0)
        arch_set_syscall_result(context, -ENOSYS);
}

static void take_over(int number, signal_handler *handler)
{
    struct sys_action action = sys_action_for(handler, 0);
    if (sys_sigaction(number, &action, NULL) == 0)
        sys_sigprocmask(SIG_UNBLOCK, SIGNAL_BIT(number), NULL);
}

static void set_alarm(int64_t when)
{
    int64_t microseconds = (when - sys_now()) / 1000;
    if (microseconds < 1)
        microseconds = 1;
    struct itimerval timer = {
        .it_value = {microseconds / 1000000, microseconds % 1000000},
        .it_interval = {0, REPEAT_MICROSECONDS},
    };
    if (when == NEVER)
        timer = (struct itimerval){0};
    SYS(setitimer, ITIMER_REAL, &timer, NULL);
}

void backstop_interrupt_from(int64_t when, int fatal_signal)
{
    forced_death.at = when == NEVER ? NEVER : when + LAST_MOMENT;
    forced_death.number = fatal_signal;
    take_over(SIGSYS, on_trapped_syscall);
    take_over(SIGALRM, on_alarm);
    set_alarm(when);
}

void backstop_kill_self_at(int64_t when)
{
    take_over(SIGALRM, NULL);
    set_alarm(when);
}

void backstop_die_soon(void)
{
    forced_death.at = sys_now() + LAST_MOMENT;
    set_alarm(forced_death.at);
}
