#include "runtime-hook/signals/dispatch.h"

#include "protocol/dump_request.h"
#include "runtime-hook/signals/hidden_mask.h"
#include "runtime-hook/signals/program_handler.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/vfork.h"

enum {
    /* SA_EXPOSE_TAGBITS. A core has the tag of a fault's address, so what we queue again must. */
    KEEP_TAG_FLAG = 0x800,
    DEFAULT_FLAGS = SA_SIGINFO | SA_ONSTACK | SA_RESTART | KEEP_TAG_FLAG,
    /* SA_INTERRUPT, which does nothing and which the kernel drops. */
    HISTORIC_FLAG = 0x20000000
};

/* The flags that a wrapper needs, or acts on itself. */
static const uint32_t emulated_flags = SA_SIGINFO | SA_RESETHAND | SA_ONSTACK;

struct dispatch dispatch;
RARELY_TOUCHED struct program_action dispatch_actions[SIGNAL_MAX + 1];

bool dispatch_is_entry(signal_handler *handler)
{
    return handler == entry_default || handler == entry_handled;
}

static bool needs_wrapper(int number, const struct sys_action *action)
{
    return dispatch.may_wrap &&
           ((dispatch.watched & SIGNAL_BIT(number)) || (action->flags & SA_ONSTACK) ||
            hidden_mask_hideable_in(action->mask));
}

static void wrap(int number, struct sys_action *action, uint32_t flags, uint64_t mask)
{
    struct program_action *asked = &dispatch_actions[number];
    asked->handler_flags = flags;
    asked->handler_mask = mask;
    asked->handler = action->handler;
    dispatch.handled |= SIGNAL_BIT(number);
    if (number == SIGPIPE || number == SIGURG)
        dispatch.has_go |= program_handler_looks_like_go(asked);
    /*
     * Only on an alternate stack does an overflow reach us. But one that the program set may be in
     * use for something else by now, or freed, if none of its handlers asks for it.
     */
    bool catches_overflow = number == SIGSEGV && !dispatch.has_program_stack;
    action->handler = entry_handled;
    action->flags = (flags & ~SA_RESETHAND) | SA_SIGINFO | (catches_overflow ? SA_ONSTACK : 0);
    action->mask = ALL_SIGNALS;
}

void dispatch_disguise(int number, struct sys_action *action)
{
    /* One of our own was read by a raw system call, and is being put back. */
    if (action->handler == (signal_handler *)(uintptr_t)SIG_IGN ||
        dispatch_is_entry(action->handler))
        return;
    uint64_t mask = action->mask & ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP));
    uint32_t flags = (uint32_t)action->flags & ~(uint32_t)HISTORIC_FLAG;
    if (action->handler) {
        if (needs_wrapper(number, action) && !vfork_is_child())
            wrap(number, action, flags, mask);
    } else if (dispatch.watched & SIGNAL_BIT(number)) {
        struct program_action *asked = &dispatch_actions[number];
        /* At load there is nothing to note, and a look would cost a page fault. */
        if ((flags | mask | dispatch.may_wrap) &&
            (flags != asked->default_flags || mask != asked->default_mask) && !vfork_is_child()) {
            asked->default_flags = flags;
            asked->default_mask = mask;
        }
        *action = sys_action_for(entry_default, DEFAULT_FLAGS);
    }
}

void dispatch_reveal(const struct program_action *asked, struct sys_action *action)
{
    if (action->handler == entry_default) {
        *action = (struct sys_action){NULL, asked->default_flags,
                                      asked->default_flags ? action->restorer : NULL,
                                      asked->default_mask};
    } else if (action->handler == entry_handled) {
        action->handler = asked->handler;
        action->flags = (action->flags & ~emulated_flags) | (asked->handler_flags & emulated_flags);
        action->mask = asked->handler_mask;
    }
}

/* Another thread may be setting the signal's action right now, and then its own must stand. */
static void replace(int number, signal_handler *expected, const struct sys_action *action)
{
    struct sys_action found;
    if (sys_sigaction(number, action, &found) == 0 && found.handler != expected)
        sys_sigaction(number, &found, NULL);
}

/* Brings the kernel's action up to date with what we watch and wrap. */
static void refresh(int number)
{
    struct sys_action found = {0};
    sys_sigaction(number, NULL, &found);
    struct sys_action action = found;
    dispatch_reveal(&dispatch_actions[number], &action);
    /* A handler that was set behind our back may be chained to, by whoever has read it. */
    if (!found.handler || dispatch_is_entry(found.handler))
        dispatch_disguise(number, &action);
    else
        dispatch.handled |= SIGNAL_BIT(number);
    if (action.handler != found.handler || action.flags != found.flags)
        replace(number, found.handler, &action);
}

static void refresh_all(uint64_t signals)
{
    for (; signals; signals &= signals - 1)
        refresh(__builtin_ctzll(signals) + 1);
}

void dispatch_install(uint64_t signals)
{
    dispatch.watched |= signals;
    refresh_all(signals);
}

void dispatch_watch_spare_signal(void)
{
    uint64_t watched =
        dispatch.watched & (SIGNAL_BIT(REQUEST_SIGNAL) | SIGNAL_BIT(REQUEST_SPARE_SIGNAL));
    if (watched == SIGNAL_BIT(REQUEST_SIGNAL) && settings.options.dump && !vfork_is_child())
        dispatch_install(SIGNAL_BIT(REQUEST_SPARE_SIGNAL));
}

void dispatch_narrow(uint64_t signals, bool may_wrap)
{
    uint64_t ours = dispatch.watched | dispatch.handled;
    dispatch.watched &= signals;
    dispatch.may_wrap &= may_wrap;
    refresh_all(ours);
}

void dispatch_note_program_stack(void)
{
    if (dispatch.has_program_stack)
        return;
    dispatch.has_program_stack = true;
    refresh_all(dispatch.handled & SIGNAL_BIT(SIGSEGV));
}

void dispatch_reset(int number)
{
    const struct program_action *asked = &dispatch_actions[number];
    struct sys_action action = {NULL, asked->handler_flags | KERNEL_SA_RESTORER, arch_signal_return,
                                asked->handler_mask};
    dispatch_disguise(number, &action);
    sys_sigaction(number, &action, NULL);
}
