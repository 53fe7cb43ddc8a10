#include "runtime-hook/interpose/dispositions.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "runtime-hook/crash/dispatch.h"
#include "runtime-hook/interpose/next.h"
#include "runtime-hook/interpose/vfork.h"

/* SA_INTERRUPT, which does nothing and which musl does not name. */
enum {
    HISTORIC_FLAG = 0x20000000
};

/* The flags that dispatch_handled() needs, or acts on itself. */
static const unsigned emulated_flags = SA_SIGINFO | SA_RESETHAND;

static bool is_before_libjsig;

/* glibc's alias, which other interposers leave alone. */
int __sigaction(int, const struct sigaction *, struct sigaction *); /* NOLINT(readability-*) */

static bool is_before_an_interposer(void)
{
    return NEXT(__sigaction) && NEXT(__sigaction) != NEXT(sigaction);
}

/*
 * By the file's name. A dlsym() that fails calls malloc, and this early the program's allocator
 * would start without the environment that configures it.
 */
static bool is_in_libjsig(const void *function)
{
    Dl_info library;
    return dladdr(function, &library) && strstr(library.dli_fname, "libjsig");
}

void dispositions_init(uint64_t signals)
{
    is_before_libjsig = is_before_an_interposer() && is_in_libjsig(NEXT(sigaction));
    dispatch.libc_abort = (uintptr_t)NEXT(abort);
    /* abort() calls libc's raise(), but before glibc 2.34 that name finds libpthread's. */
    void *raise_alias = next_function(NEXT_gsignal);
    dispatch.libc_raise = raise_alias ? (uintptr_t)raise_alias : (uintptr_t)NEXT(raise);
    dispatch_install(signals);
}

static bool is_watched(int number)
{
    return signal_name(number) && (dispatch.watched & SIGNAL_BIT(number));
}

/* Notes what the program asks for, and turns it into what the kernel gets. */
static void disguise(int number, struct sigaction *action)
{
    struct program_action *asked = &dispatch.actions[number];
    uint64_t mask = sigset_bits(&action->sa_mask) & ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP));
    /* One of our own was read by a raw system call, and is being put back. */
    if (action->sa_handler == SIG_IGN || action->sa_sigaction == dispatch_default ||
        action->sa_sigaction == dispatch_handled)
        return;

    bool may_note = !vfork_is_child();
    int flags = (action->sa_flags & ~HISTORIC_FLAG) | KERNEL_SA_RESTORER; /* as the kernel would */
    if (action->sa_handler == SIG_DFL) {
        if (may_note) {
            asked->default_flags = flags;
            asked->default_mask = mask;
        }
        action->sa_sigaction = dispatch_default;
        action->sa_flags = DISPATCH_DEFAULT_FLAGS;
        sigset_set_bits(&action->sa_mask, ALL_SIGNALS);
    } else if (may_note) {
        dispatch.handled |= SIGNAL_BIT(number);
        asked->handler_flags = flags;
        asked->handler_mask = mask;
        asked->handler = action->sa_sigaction;
        action->sa_sigaction = dispatch_handled;
        action->sa_flags = (int)(((unsigned)action->sa_flags & ~emulated_flags) | SA_SIGINFO);
    }
}

/* Turns what the kernel had into what the program had asked for. */
static void reveal(const struct program_action *asked, struct sigaction *action)
{
    if (action->sa_sigaction == dispatch_default) {
        action->sa_handler = SIG_DFL;
        action->sa_flags = asked->default_flags;
        action->sa_restorer = asked->default_flags ? action->sa_restorer : NULL;
        sigset_set_bits(&action->sa_mask, asked->default_mask);
    } else if (action->sa_sigaction == dispatch_handled) {
        action->sa_sigaction = asked->handler;
        action->sa_flags = (int)(((unsigned)action->sa_flags & ~emulated_flags) |
                                 ((unsigned)asked->handler_flags & emulated_flags));
    }
}

/* To write SIG_IGN again would discard a pending signal. */
static bool read_unless_ignored(int number, struct sigaction *action)
{
    return NEXT(__sigaction)(number, NULL, action) == 0 && action->sa_handler != SIG_IGN;
}

/* By a raw system call, since libc would add a flag to a default that was never set. */
static void reveal_in_kernel(int number)
{
    struct sigaction action;
    if (!read_unless_ignored(number, &action))
        return;
    reveal(&dispatch.actions[number], &action);
    struct sys_action raw = {action.sa_sigaction, (unsigned)action.sa_flags, action.sa_restorer,
                             sigset_bits(&action.sa_mask)};
    sys_sigaction(number, &raw, NULL);
}

static void disguise_in_kernel(int number)
{
    struct sigaction action;
    if (!read_unless_ignored(number, &action))
        return;
    disguise(number, &action);
    NEXT(__sigaction)(number, &action, NULL);
}

/*
 * The JVM's libjsig keeps the handlers that it sees and calls them later, so it must see none of
 * ours. We step aside for its call, and then go beneath whatever it installed. That is not atomic,
 * so no other interposer gets it, and a lock would deadlock with libjsig's own.
 */
static int change_through_libjsig(int number, const struct sigaction *action,
                                  struct sigaction *previous)
{
    reveal_in_kernel(number);
    int result = NEXT(sigaction)(number, action, previous);
    disguise_in_kernel(number);
    return result;
}

static int change_action(int number, const struct sigaction *action, struct sigaction *previous)
{
    if (!is_watched(number))
        return NEXT(sigaction)(number, action, previous);
    /* The JVM has no use for SIGURG, and a moment of its default would discard a pending one. */
    if (is_before_libjsig && action && number != SIGURG)
        return change_through_libjsig(number, action, previous);

    struct program_action asked_before = dispatch.actions[number];
    struct sigaction disguised;
    if (action) {
        disguised = *action;
        disguise(number, &disguised);
    }
    int result = NEXT(sigaction)(number, action ? &disguised : NULL, previous);
    if (result == 0 && previous)
        reveal(&asked_before, previous);
    return result;
}

static sighandler_t change_handler(int number, sighandler_t handler, unsigned flags, uint64_t mask)
{
    if (handler == SIG_ERR) {
        errno = EINVAL;
        return SIG_ERR;
    }
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags};
    sigset_set_bits(&action.sa_mask, mask);
    struct sigaction previous;
    return change_action(number, &action, &previous) == 0 ? previous.sa_handler : SIG_ERR;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    return change_action(number, action, previous);
}

/* An interposer that comes after us may pass our own call on by this name. */
EXPORT int __sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    if (is_before_an_interposer())
        return NEXT(__sigaction)(number, action, previous);
    return change_action(number, action, previous);
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    if (!is_watched(number))
        return NEXT(signal)(number, handler);
    return change_handler(number, handler, SA_RESTART, SIGNAL_BIT(number));
}

/* What signal() means in a program that was compiled as strict ISO C. musl declares none. */
sighandler_t sysv_signal(int, sighandler_t); /* NOLINT(readability-*) */
EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
    return change_handler(number, handler, SA_RESETHAND | SA_NODEFER | HISTORIC_FLAG, 0);
}

EXPORT sighandler_t sigset(int number, sighandler_t handler)
{
    sigset_t only;
    sigemptyset(&only);
    struct sigaction current;
    if (sigaddset(&only, number) != 0 || change_action(number, NULL, &current) != 0 ||
        (handler != SIG_HOLD && change_handler(number, handler, 0, 0) == SIG_ERR))
        return SIG_ERR;
    sigset_t blocked;
    sigprocmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &only, &blocked);
    return sigismember(&blocked, number) ? SIG_HOLD : current.sa_handler;
}

#define ALIAS(name, target)                                                                        \
    EXPORT extern __typeof__(target)(name) __attribute__((nothrow, leaf, alias(#target)))

/* NOLINTBEGIN(readability-redundant-declaration) */
ALIAS(bsd_signal, signal);
ALIAS(ssignal, signal);
ALIAS(__sysv_signal, sysv_signal);
/* NOLINTEND(readability-redundant-declaration) */
