#include "runtime-hook/crash/death.h"

#include "protocol/signal_names.h"
#include "runtime-hook/crash/backstop.h"
#include "runtime-hook/crash/sys.h"

enum {
    INIT_PID = 1
};

static bool is_fault(const siginfo_t *info)
{
    return info->si_code > 0 && (signal_set_faults() & SIGNAL_BIT(info->si_signo));
}

bool death_is_spared(const siginfo_t *info)
{
    bool raised_by_itself = info->si_code <= 0 && info->si_pid == INIT_PID;
    return sys_getpid() == INIT_PID && !is_fault(info) && !raised_by_itself;
}

/* The kernel drops every signal that PID 1 queues for itself, so only a fault can kill it. */
static void arrange_for_init(const siginfo_t *info, ucontext_t *context)
{
    bool will_recur = is_fault(info) && info->si_signo != SIGTRAP && info->si_signo != SIGSYS;
    if (!will_recur)
        sys_exit(SHELL_SIGNAL_STATUS + info->si_signo);
    backstop_die_soon();
    sigset_set_bits(&context->uc_sigmask, ~(SIGNAL_BIT(info->si_signo) | SIGNAL_BIT(SIGALRM)));
}

/*
 * Just returning would survive a signal that was sent, and raise() would leave its own frames and
 * siginfo in the core. A queued copy of the original arrives with the original registers.
 */
void death_arrange(const siginfo_t *info, ucontext_t *context)
{
    int number = info->si_signo;
    int32_t pid = sys_getpid();
    sys_sigprocmask(SIG_BLOCK, SIGNAL_BIT(number), NULL);
    sys_sigaction(number, &(struct sys_action){0}, NULL);
    if (pid == INIT_PID) {
        arrange_for_init(info, context);
        return;
    }
    if (SYS(rt_tgsigqueueinfo, pid, sys_gettid(), number, info) < 0 &&
        SYS(tgkill, pid, sys_gettid(), number) < 0)
        SYS(kill, pid, number);
    /* Signals have piled up meanwhile, such as SIGCHLD and SIGPIPE. None may get in first. */
    sigset_set_bits(&context->uc_sigmask, ~SIGNAL_BIT(number));
}
