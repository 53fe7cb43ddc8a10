#include "runtime-hook/interpose/dispositions.h"

#include <stdlib.h>

#include "protocol/dump_request.h"
#include "protocol/text_scan.h"
#include "runtime-hook/interpose/binding.h"
#include "runtime-hook/interpose/masks.h"
#include "runtime-hook/signals/dispatch.h"
#include "runtime-hook/state/images.h"
#include "runtime-hook/state/next.h"

typedef int action_function(int number, const struct sigaction *action, struct sigaction *previous);

/* glibc's alias, which other interposers leave alone. */
action_function __sigaction; /* NOLINT(readability-*) */

static bool is_beneath_libjsig;

static bool is_before_an_interposer(void)
{
    return NEXT(__sigaction) && NEXT(__sigaction) != NEXT(sigaction);
}

/* libc's layout has the same fields as the kernel's, in another order. */
static struct sys_action to_kernel(const struct sigaction *action)
{
    return (struct sys_action){action->sa_sigaction, (unsigned)action->sa_flags,
                               action->sa_restorer, sigset_bits(&action->sa_mask)};
}

static void from_kernel(struct sigaction *action, const struct sys_action *raw)
{
    action->sa_sigaction = raw->handler;
    action->sa_flags = (int)raw->flags;
    action->sa_restorer = raw->restorer;
    sigset_set_bits(&action->sa_mask, raw->mask);
}

static int change_action(int number, const struct sigaction *action, struct sigaction *previous)
{
    action_function *next = is_beneath_libjsig ? NEXT(__sigaction) : NEXT(sigaction);
    bool is_valid = number >= 1 && number <= SIGNAL_MAX; /* or the call will fail */
    struct program_action asked_before = dispatch_actions[is_valid ? number : 0];
    struct sigaction disguised;
    if (action && is_valid) {
        struct sys_action raw = to_kernel(action);
        /* libc would add this flag, and it would read back. */
        if (!raw.handler && (dispatch.watched & SIGNAL_BIT(number)))
            raw.flags |= KERNEL_SA_RESTORER;
        if (number == REQUEST_SIGNAL && action->sa_handler == SIG_IGN)
            dispatch_watch_spare_signal();
        dispatch_disguise(number, &raw);
        disguised = *action;
        from_kernel(&disguised, &raw);
        action = &disguised;
    }
    int result = next(number, action, previous);
    if (result == 0 && previous) {
        struct sys_action raw = to_kernel(previous);
        dispatch_reveal(&asked_before, &raw);
        from_kernel(previous, &raw);
    }
    return result;
}

/*
 * The JVM's libjsig keeps the handlers that it sees and calls them later, so it must see none of
 * ours. Where it follows us, we pass every call on, and take libc's place when it looks that up.
 */
bool dispositions_init(void)
{
    struct image next;
    if (!is_before_an_interposer() || !image_find((uintptr_t)NEXT(sigaction), &next) ||
        !*text_after(next.path, "libjsig"))
        return true;
    is_beneath_libjsig = binding_redirect("sigaction", NEXT(__sigaction), change_action);
    return is_beneath_libjsig;
}

static int set_action(int number, const struct sigaction *action, struct sigaction *previous)
{
    return (is_beneath_libjsig ? NEXT(sigaction) : change_action)(number, action, previous);
}

static sighandler_t change_handler(int number, sighandler_t handler, unsigned flags, uint64_t mask)
{
    if (handler == SIG_ERR) {
        sys_fail(EINVAL);
        return SIG_ERR;
    }
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags};
    sigset_set_bits(&action.sa_mask, mask);
    struct sigaction previous;
    return set_action(number, &action, &previous) == 0 ? previous.sa_handler : SIG_ERR;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    return set_action(number, action, previous);
}

/* An interposer that comes after us may pass our own call on by this name. */
EXPORT int __sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    bool is_passed_on = is_before_an_interposer() && !is_beneath_libjsig;
    return (is_passed_on ? NEXT(__sigaction) : change_action)(number, action, previous);
}

/* libc's knows what siginterrupt() has asked for. */
EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    if (signal_name(number) && (dispatch.watched & SIGNAL_BIT(number)))
        return change_handler(number, handler, SA_RESTART, SIGNAL_BIT(number));
    void *previous = NEXT(signal)(number, handler);
    return previous == entry_handled ? (void *)dispatch_actions[number].handler : previous;
}

/* What signal() means in a program that was compiled as strict ISO C. musl declares none. */
sighandler_t sysv_signal(int, sighandler_t); /* NOLINT(readability-*) */
EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
    return change_handler(number, handler, SA_RESETHAND | SA_NODEFER, 0);
}

EXPORT sighandler_t sigset(int number, sighandler_t handler)
{
    struct sigaction current;
    if (set_action(number, NULL, &current) != 0 ||
        (handler != SIG_HOLD && change_handler(number, handler, 0, 0) == SIG_ERR))
        return SIG_ERR;
    int was_blocked = masks_change_one(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, number);
    return was_blocked ? SIG_HOLD : current.sa_handler;
}

#define ALIAS(name, target)                                                                        \
    EXPORT extern __typeof__(target)(name) __attribute__((nothrow, leaf, alias(#target)))

/* NOLINTBEGIN(readability-redundant-declaration) */
ALIAS(bsd_signal, signal);
ALIAS(ssignal, signal);
ALIAS(__sysv_signal, sysv_signal);
/* NOLINTEND(readability-redundant-declaration) */
