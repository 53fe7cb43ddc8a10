#include "runtime-hook/interpose/masks.h"

#include "runtime-hook/crash/dispatch.h"
#include "runtime-hook/crash/hidden_mask.h"
#include "runtime-hook/interpose/next.h"
#include "runtime-hook/interpose/vfork.h"
#include "runtime-hook/thread_state.h"

typedef int mask_function(int how, const sigset_t *set, sigset_t *previous);

static uint64_t hideable;

static uint64_t real_mask(void)
{
    uint64_t mask = 0;
    sys_sigprocmask(SIG_BLOCK, 0, &mask);
    return mask;
}

void masks_init(uint64_t signals)
{
    hideable = signals;
    uint64_t inherited = signals ? real_mask() : 0;
    hidden_mask_set(inherited & signals, inherited);
    masks_unblock_hidden(inherited & signals);
}

uint64_t masks_block_hidden(void)
{
    uint64_t hidden = thread_state.mask.hidden ? hidden_mask_get(real_mask()) : 0;
    if (hidden)
        sys_sigprocmask(SIG_BLOCK, hidden, NULL);
    return hidden;
}

void masks_unblock_hidden(uint64_t hidden)
{
    if (hidden)
        sys_sigprocmask(SIG_UNBLOCK, hidden, NULL);
}

static uint64_t apply(int how, uint64_t mask, uint64_t change)
{
    if (how == SIG_SETMASK)
        return change;
    return how == SIG_BLOCK ? mask | change : mask & ~change;
}

/*
 * A stale record would make a fault fatal that the program's handler could have repaired. So a
 * signal that has a handler is hidden only along with others that can bear witness.
 */
static uint64_t unsafe_to_hide(uint64_t newly_blocked)
{
    bool has_witness = newly_blocked & signal_set_fatal() & ~signal_set_faults();
    return has_witness ? 0 : dispatch.handled;
}

/* From here on, the real mask of this vfork child is the whole truth. */
static void disown_record(void)
{
    masks_block_hidden();
    thread_state.mask.disowned_by = sys_gettid();
}

static int change_mask(mask_function *next, int how, const sigset_t *set, sigset_t *previous)
{
    struct hidden_mask before = thread_state.mask;
    uint64_t asked = set ? sigset_bits(set) : 0;
    if (!before.hidden && !(asked & hideable))
        return next(how, set, previous);
    if (!set)
        how = SIG_BLOCK;
    if (vfork_is_child()) {
        disown_record();
        return next(how, set, previous);
    }

    uint64_t to_hide = how == SIG_UNBLOCK ? 0 : asked & hideable;
    sigset_t real_set = {0};
    sigset_set_bits(&real_set, asked & ~to_hide);
    /* A pending signal arrives inside the call, and must find the new state. */
    hidden_mask_set(apply(how, before.hidden, asked) & hideable, 0);
    sigset_t real_previous;
    int result = next(how, &real_set, &real_previous);
    thread_state.mask = before;
    if (result != 0)
        return result;

    uint64_t real_before = sigset_bits(&real_previous);
    uint64_t hidden_before = hidden_mask_get(real_before);
    /* What was really blocked stays so: it may be the kernel's block for a running handler. */
    uint64_t to_keep = to_hide & real_before;
    to_keep |= to_hide & ~hidden_before & unsafe_to_hide(asked & ~real_before);
    if (to_keep)
        sys_sigprocmask(SIG_BLOCK, to_keep, NULL);
    uint64_t real_now = apply(how, real_before, asked & ~to_hide) | to_keep;
    hidden_mask_set(apply(how, hidden_before, asked) & ~real_now & hideable, real_now);
    if (previous)
        sigset_set_bits(previous, real_before | hidden_before);
    return 0;
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *previous)
{
    return change_mask(NEXT(sigprocmask), how, set, previous);
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *previous)
{
    return change_mask(NEXT(pthread_sigmask), how, set, previous);
}

/* libc's would unblock the signal behind our back, and leave it hidden. */
EXPORT int sigrelse(int number)
{
    sigset_t only;
    sigemptyset(&only);
    return sigaddset(&only, number) == 0 ? sigprocmask(SIG_UNBLOCK, &only, NULL) : -1;
}

/* The kernel then swaps the whole mask, and restores it, as the program expects. */
EXPORT int sigsuspend(const sigset_t *mask)
{
    uint64_t hidden = masks_block_hidden();
    int result = NEXT(sigsuspend)(mask);
    masks_unblock_hidden(hidden);
    return result;
}
