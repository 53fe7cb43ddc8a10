#include "runtime-hook/signals/hidden_mask.h"

#include "protocol/dump_request.h"
#include "protocol/text_scan.h"
#include "runtime-hook/signals/dispatch.h"
#include "runtime-hook/state/thread_state.h"

#define BORROWABLE SIGNAL_BIT(SIGSTKFLT)

_Atomic uint64_t hidden_mask_hideable;

__attribute__((weak)) const char *gnu_get_libc_version(void);

/*
 * An older abort() unblocks its signal where we cannot see it, and then runs the handler. To ask at
 * load would cost every process a page fault.
 */
uint64_t hidden_mask_hideable_in(uint64_t mask)
{
    static atomic_bool has_asked;
    if (!has_asked && (mask & hidden_mask_hideable & SIGNAL_BIT(SIGABRT))) {
        if (gnu_get_libc_version && text_number(gnu_get_libc_version() + sizeof "2", 10) < 41)
            hidden_mask_hideable &= ~SIGNAL_BIT(SIGABRT);
        has_asked = true;
    }
    return mask & hidden_mask_hideable;
}

static bool is_valid(uint64_t real_mask)
{
    const struct hidden_mask *mask = &thread_state.mask;
    return (real_mask & mask->sentinel) == mask->sentinel &&
           !(mask->disowned_by && mask->disowned_by == sys_gettid());
}

uint64_t hidden_mask_apparent(uint64_t real_mask)
{
    const struct hidden_mask *mask = &thread_state.mask;
    return is_valid(real_mask) ? (real_mask | mask->hidden) & ~(uint64_t)mask->borrowed : real_mask;
}

uint64_t hidden_mask_candidates(uint64_t wanted)
{
    bool needs_request = (wanted & SIGNAL_BIT(REQUEST_SPARE_SIGNAL)) &&
                         !(dispatch.handled & SIGNAL_BIT(REQUEST_SIGNAL));
    return hidden_mask_hideable_in(wanted) & ~(needs_request ? 0 : SIGNAL_BIT(REQUEST_SIGNAL));
}

uint64_t hidden_mask_change(uint64_t wanted, uint64_t real_before)
{
    /* A program may ask to block others too, that libc or the kernel then leave out. */
    const uint32_t sentinels = SIGNALS_FATAL & ~SIGNALS_FAULTS & ~SIGNAL_BIT(SIGABRT);
    struct hidden_mask before = {0};
    if (is_valid(real_before))
        before = thread_state.mask;

    /* What was really blocked stays so: it may be the kernel's block for a running handler. */
    struct hidden_mask now = {.hidden = hidden_mask_candidates(wanted) & ~real_before};
    uint32_t at_risk = now.hidden & dispatch.handled;
    bool goes_on = before.hidden && !(at_risk & ~before.hidden);
    now.new_sentinel = wanted & sentinels & (goes_on ? before.new_sentinel : ~real_before);
    if (at_risk && !((wanted | (real_before & ~before.new_sentinel)) & BORROWABLE))
        now.borrowed = BORROWABLE;
    now.new_sentinel |= now.borrowed;
    if (!now.new_sentinel)
        now.hidden &= ~at_risk;
    uint64_t real = (wanted & ~(uint64_t)now.hidden) | now.borrowed;
    now.sentinel = real & sentinels;
    thread_state.mask = now;
    return real;
}

bool hidden_mask_holds(int number, const ucontext_t *context)
{
    uint64_t real = sigset_bits(&context->uc_sigmask);
    return hidden_mask_apparent(real) & ~real & SIGNAL_BIT(number);
}

void hidden_mask_defer(const siginfo_t *info, ucontext_t *context)
{
    int number = info->si_signo;
    sigset_set_bits(&context->uc_sigmask, sigset_bits(&context->uc_sigmask) | SIGNAL_BIT(number));
    thread_state.mask.hidden &= ~SIGNAL_BIT(number);

    /* The kernel lets us keep the sender's identity only if we name the process by our own tid. */
    if (info->si_code == SI_TKILL)
        sys_queue_again(info);
    else
        SYS(rt_sigqueueinfo, sys_gettid(), number, info);
}
