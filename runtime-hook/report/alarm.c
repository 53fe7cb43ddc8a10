#include "runtime-hook/report/alarm.h"

#include <sys/time.h>

#include "protocol/signal_names.h"
#include "runtime-hook/sys/sys.h"

enum {
    REPEAT_MICROSECONDS = 20000
};

#define LAST_MOMENT MILLISECONDS(240)

static volatile struct {
    int64_t at;
    int number;
} forced_death;

static void take_over(int number, signal_handler *handler)
{
    if (sys_set_handler(number, handler, 0))
        sys_sigprocmask(SIG_UNBLOCK, SIGNAL_BIT(number), NULL);
}

/* A wild write may have reached our own variables, and left us in a loop that makes no call. */
static void on_alarm(int number, siginfo_t *info, void *context)
{
    (void)info;
    (void)context;
    if (sys_now() < forced_death.at)
        return;
    number = forced_death.number;
    take_over(number, NULL);
    SYS(tgkill, sys_getpid(), sys_gettid(), number);
    sys_exit(SHELL_SIGNAL_STATUS + number);
}

static void on_trapped_syscall(int number, siginfo_t *info, void *context)
{
    (void)number;
    if (info->si_code > 0)
        arch_set_syscall_result(context, -ENOSYS);
}

static void set_alarm(int64_t when)
{
    struct timespec left;
    struct itimerval timer = {.it_interval = {0, REPEAT_MICROSECONDS}};
    /* A value of zero would stop the timer. */
    if (sys_timeout_until(when, &left))
        timer.it_value = (struct timeval){left.tv_sec, left.tv_nsec / 1000 | 1};
    SYS(setitimer, ITIMER_REAL, &timer, NULL);
}

void alarm_interrupt_from(int64_t when, int fatal_signal)
{
    forced_death.at = when == NEVER ? NEVER : when + LAST_MOMENT;
    forced_death.number = fatal_signal;
    take_over(SIGSYS, on_trapped_syscall);
    take_over(SIGALRM, on_alarm);
    set_alarm(when);
}

void alarm_kill_self_at(int64_t when)
{
    take_over(SIGALRM, NULL);
    set_alarm(when);
}

void alarm_die_soon(void)
{
    forced_death.at = sys_now() + LAST_MOMENT;
    set_alarm(forced_death.at);
}
