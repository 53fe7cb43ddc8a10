#include "runtime-hook/interpose/masks.h"

#include "protocol/dump_request.h"
#include "runtime-hook/signals/dispatch.h"
#include "runtime-hook/signals/hidden_mask.h"
#include "runtime-hook/state/next.h"
#include "runtime-hook/state/thread_state.h"
#include "runtime-hook/sys/vfork.h"

typedef int mask_function(int how, const sigset_t *set, sigset_t *previous);

uint64_t masks_real(void)
{
    uint64_t mask = 0;
    sys_sigprocmask(SIG_BLOCK, 0, &mask);
    return mask;
}

/* Not SIG_SETMASK: a signal that was deferred meanwhile has blocked itself. */
static void go_between(uint64_t from, uint64_t to)
{
    if (to & ~from)
        sys_sigprocmask(SIG_BLOCK, to & ~from, NULL);
    if (from & ~to)
        sys_sigprocmask(SIG_UNBLOCK, from & ~to, NULL);
}

static void hide_in(uint64_t wanted, uint64_t real_before, uint64_t real_now)
{
    uint64_t real = hidden_mask_change(wanted, real_before);
    go_between(real_now, real);
    if ((real & SIGNAL_BIT(REQUEST_SIGNAL)) && !(real & SIGNAL_BIT(REQUEST_SPARE_SIGNAL)))
        dispatch_watch_spare_signal();
}

void masks_adopt(void)
{
    uint64_t inherited = hidden_mask_hideable ? masks_real() : 0;
    if (inherited)
        hide_in(inherited, 0, inherited);
}

void masks_init(uint64_t signals)
{
    hidden_mask_hideable = signals;
    masks_adopt();
}

uint64_t masks_make_real(void)
{
    if (!thread_state.mask.hidden)
        return 0;
    uint64_t real = masks_real();
    uint64_t apparent = hidden_mask_apparent(real);
    /* The sentinel goes last, and comes back first. */
    go_between(real, apparent);
    return real ^ apparent;
}

void masks_undo(const uint64_t *flipped)
{
    uint64_t borrowed = *flipped & thread_state.mask.borrowed;
    go_between(*flipped & ~borrowed, borrowed);
}

void masks_stop_hiding(void)
{
    hidden_mask_hideable = 0;
    masks_make_real();
    thread_state.mask = (struct hidden_mask){0};
}

static uint64_t apply(int how, uint64_t mask, uint64_t change)
{
    if (how == SIG_SETMASK)
        return change;
    return how == SIG_BLOCK ? mask | change : mask & ~change;
}

static int change_mask(int how, const sigset_t *set, sigset_t *previous,
                       enum next_function function)
{
    mask_function *next = next_function(function);
    uint64_t asked = set ? sigset_bits(set) : 0;
    if (!(thread_state.mask.hidden | hidden_mask_hideable_in(asked)))
        return next(how, set, previous);
    if (vfork_is_possible && vfork_is_child()) {
        /* From here on, the real mask of this child is the whole truth. */
        masks_make_real();
        thread_state.mask.disowned_by = sys_gettid();
        return next(how, set, previous);
    }

    how = set ? how : SIG_BLOCK;
    struct hidden_mask before = thread_state.mask;
    uint64_t passed_on = asked & ~(how == SIG_UNBLOCK ? 0 : hidden_mask_candidates(asked));
    sigset_t real_set; /* the kernel reads only its first word */
    sigset_set_bits(&real_set, passed_on);
    /* A pending signal arrives inside the call, and must find the new state. */
    thread_state.mask =
        (struct hidden_mask){hidden_mask_hideable_in(apply(how, before.hidden, asked))};
    sigset_t real_previous;
    int result = next(how, &real_set, &real_previous);
    thread_state.mask = before;
    if (result != 0)
        return result;

    uint64_t real_before = sigset_bits(&real_previous);
    uint64_t apparent_before = hidden_mask_apparent(real_before);
    hide_in(apply(how, apparent_before, asked), real_before, apply(how, real_before, passed_on));
    if (previous)
        sigset_set_bits(previous, apparent_before);
    return 0;
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *previous)
{
    return change_mask(how, set, previous, NEXT_sigprocmask);
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *previous)
{
    return change_mask(how, set, previous, NEXT_pthread_sigmask);
}

int masks_change_one(int how, int number)
{
    sigset_t set = {0};
    sigset_t previous;
    if (sigaddset(&set, number) != 0 || sigprocmask(how, &set, &previous) != 0)
        return -1;
    return sigset_bits(&previous) >> (number - 1) & 1;
}

EXPORT int sighold(int number)
{
    return masks_change_one(SIG_BLOCK, number) < 0 ? -1 : 0;
}

/* libc's would unblock the signal behind our back, and leave it hidden. */
EXPORT int sigrelse(int number)
{
    return masks_change_one(SIG_UNBLOCK, number) < 0 ? -1 : 0;
}

/* The kernel then swaps the whole mask, and restores it, as the program expects. */
EXPORT int sigsuspend(const sigset_t *mask)
{
    MASK_IS_REAL_UNTIL_RETURN;
    thread_state.suspend_mask = mask;
    int result = NEXT(sigsuspend)(mask);
    thread_state.suspend_mask = NULL;
    return result;
}
