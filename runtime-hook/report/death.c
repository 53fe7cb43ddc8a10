#include "runtime-hook/report/death.h"

#include "protocol/signal_names.h"
#include "runtime-hook/report/alarm.h"
#include "runtime-hook/sys/sandbox.h"
#include "runtime-hook/sys/sys.h"

enum {
    INIT_PID = 1
};

/* Whether the instruction will fault again once the handler has returned to it. */
static bool will_recur(const siginfo_t *info)
{
    return signal_is_fault(info->si_signo, info->si_code) && info->si_signo != SIGTRAP &&
           info->si_signo != SIGSYS && sandbox_lets_handlers_return();
}

bool death_is_spared(const siginfo_t *info)
{
    bool raised_by_itself = info->si_code <= 0 && info->si_pid == INIT_PID;
    return sys_getpid() == INIT_PID && !signal_is_fault(info->si_signo, info->si_code) &&
           !raised_by_itself;
}

/* The kernel drops every signal that PID 1 queues for itself, so only a fault can kill it. */
static void arrange_for_init(const siginfo_t *info, ucontext_t *context)
{
    if (!will_recur(info))
        sys_exit(SHELL_SIGNAL_STATUS + info->si_signo);
    alarm_die_soon();
    sigset_set_bits(&context->uc_sigmask, ~(SIGNAL_BIT(info->si_signo) | SIGNAL_BIT(SIGALRM)));
}

/*
 * Just returning would survive a signal that was sent, and raise() would leave its own frames and
 * siginfo in the core. A queued copy of the original arrives with the original registers.
 */
static bool queue_again(const siginfo_t *info, int32_t pid)
{
    return sys_queue_again(info) == 0 || SYS(tgkill, pid, sys_gettid(), info->si_signo) == 0 ||
           SYS(kill, pid, info->si_signo) == 0;
}

void death_arrange(const siginfo_t *info, ucontext_t *context)
{
    int number = info->si_signo;
    int32_t pid = sys_getpid();
    bool is_default = sys_set_handler(number, NULL, 0);
    if (is_default && pid == INIT_PID) {
        arrange_for_init(info, context);
    } else if (is_default && sandbox_lets_handlers_return() && queue_again(info, pid)) {
        /* Signals have piled up meanwhile, such as SIGCHLD and SIGPIPE. None may get in first. */
        sigset_set_bits(&context->uc_sigmask, ~SIGNAL_BIT(number));
    } else if (will_recur(info)) {
        /* A filter is in the way. But a fault whose signal is blocked kills with no call of ours.
         */
        sigset_set_bits(&context->uc_sigmask, ALL_SIGNALS);
    } else {
        arch_provoke(number);
        sys_exit(SHELL_SIGNAL_STATUS + number);
    }
}
