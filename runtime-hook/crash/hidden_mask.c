#include "runtime-hook/crash/hidden_mask.h"

#include "protocol/signal_names.h"
#include "runtime-hook/crash/sys.h"
#include "runtime-hook/thread_state.h"

uint64_t hidden_mask_get(uint64_t real_mask)
{
    const struct hidden_mask *mask = &thread_state.mask;
    if (mask->disowned_by && mask->disowned_by == sys_gettid())
        return 0;
    return (real_mask & mask->witness) == mask->witness ? mask->hidden & ~real_mask : 0;
}

void hidden_mask_set(uint64_t hidden, uint64_t real_mask)
{
    /* A program may ask to block others too, that libc or the kernel then leave out. */
    uint64_t blockable = signal_set_fatal() & ~signal_set_faults();
    thread_state.mask = (struct hidden_mask){.hidden = hidden, .witness = real_mask & blockable};
}

bool hidden_mask_holds(int number, const ucontext_t *context)
{
    return hidden_mask_get(sigset_bits(&context->uc_sigmask)) & SIGNAL_BIT(number);
}

void hidden_mask_defer(const siginfo_t *info, ucontext_t *context)
{
    int number = info->si_signo;
    sys_sigprocmask(SIG_BLOCK, SIGNAL_BIT(number), NULL);
    sigset_set_bits(&context->uc_sigmask, sigset_bits(&context->uc_sigmask) | SIGNAL_BIT(number));
    thread_state.mask.hidden &= ~SIGNAL_BIT(number);

    /* The kernel lets us keep the sender's identity only if we name the process by our own tid. */
    if (info->si_code == SI_TKILL)
        SYS(rt_tgsigqueueinfo, sys_getpid(), sys_gettid(), number, info);
    else
        SYS(rt_sigqueueinfo, sys_gettid(), number, info);
}
