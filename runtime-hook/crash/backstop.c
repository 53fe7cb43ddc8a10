#include "runtime-hook/crash/backstop.h"

#include <sys/time.h>

#include "protocol/signal_names.h"
#include "runtime-hook/crash/sys.h"

enum {
    REPEAT_MICROSECONDS = 20000
};

#define LAST_MOMENT MILLISECONDS(100)

static volatile sig_atomic_t exit_status;

static void on_alarm(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    (void)context;
    if (exit_status)
        sys_exit(exit_status);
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
    sys_sigaction(number, &action, NULL);
    sys_sigprocmask(SIG_UNBLOCK, SIGNAL_BIT(number), NULL);
}

static void set_alarm(int64_t when)
{
    if (when == NEVER)
        return;
    int64_t microseconds = (when - sys_now()) / 1000;
    if (microseconds < 1)
        microseconds = 1;
    struct itimerval timer = {
        .it_value = {microseconds / 1000000, microseconds % 1000000},
        .it_interval = {0, REPEAT_MICROSECONDS},
    };
    SYS(setitimer, ITIMER_REAL, &timer, NULL);
}

void backstop_interrupt_from(int64_t when)
{
    exit_status = 0;
    take_over(SIGSYS, on_trapped_syscall);
    take_over(SIGALRM, on_alarm);
    set_alarm(when);
}

void backstop_kill_self_at(int64_t when)
{
    take_over(SIGALRM, NULL);
    set_alarm(when);
}

void backstop_exit_soon(int status)
{
    /* A tick of the old timer must not find the status set. */
    set_alarm(sys_now() + LAST_MOMENT);
    exit_status = status;
}
