#include "runtime-hook/crash/dispatch.h"

#include "runtime-hook/crash/bell.h"
#include "runtime-hook/crash/handler.h"
#include "runtime-hook/crash/hidden_mask.h"
#include "runtime-hook/crash/incident.h"
#include "runtime-hook/settings.h"
#include "runtime-hook/thread_state.h"

enum {
    /* The frames of raise() take fewer words than this, and abort() fewer bytes. */
    RAISE_DEPTH_WORDS = 32,
    ABORT_SIZE_MAX = 1024,
};

struct dispatch dispatch;

static void install_default(int number, struct sys_action *previous)
{
    struct sys_action action = sys_action_for(dispatch_default, DISPATCH_DEFAULT_FLAGS);
    sys_sigaction(number, &action, previous);
}

/* An earlier constructor's thread may be relying on a handler, or be setting one right now. */
static bool take_if_default(int number)
{
    struct sys_action found = {0};
    sys_sigaction(number, NULL, &found);
    if (found.handler)
        return false;
    install_default(number, &found);
    if (found.handler)
        sys_sigaction(number, &found, NULL);
    return !found.handler;
}

void dispatch_install(uint64_t signals)
{
    dispatch.watched = signals;
    for (int number = 1; number <= SIGNAL_NAMED_MAX; number++) {
        if ((signals & SIGNAL_BIT(number)) && !take_if_default(number))
            dispatch.handled |= SIGNAL_BIT(number);
    }
}

void dispatch_default(int number, siginfo_t *info, void *context)
{
    if (number == SIGURG && bell_answer(info, context))
        return;
    if (number == settings.options.dump_signal)
        bell_dump_to_output(context);
    else if (info->si_code <= 0 && hidden_mask_holds(number, context))
        hidden_mask_defer(info, context);
    else if (number != SIGURG)
        handler_on_fatal_signal(info, context);
}

static bool is_self_sent(const siginfo_t *info)
{
    return info->si_code <= 0 && info->si_pid == sys_getpid();
}

/* A handler that gives up raises the signal anew, and the cause would be lost with the siginfo. */
static void remember(const siginfo_t *info, const ucontext_t *context)
{
    struct wire_handled_signal *handled = &thread_state.handled;
    bool is_same_place = handled->pc == arch_pc(context) && handled->sp == arch_sp(context) &&
                         handled->signal.number == info->si_signo;
    if ((thread_state.in_program_handler || is_same_place) && is_self_sent(info))
        return;
    wire_signal_init(&handled->signal, info, context);
    handled->pc = arch_pc(context);
    handled->sp = arch_sp(context);
}

/*
 * Looks just above the interrupted frame for the return address of abort's call to raise. An abort
 * that was left by longjmp leaves a stale one about, so once we know its place we look only there.
 */
static bool comes_from_abort(const siginfo_t *info, const ucontext_t *context)
{
    static atomic_int known_depth = -1;
    if (info->si_code != SI_TKILL || !is_self_sent(info) || !dispatch.libc_abort)
        return false;
    const uintptr_t *words = (const uintptr_t *)arch_sp(context);
    for (int i = 0; i < RAISE_DEPTH_WORDS; i++) {
        bool starts_page = i == 0 || (uintptr_t)&words[i] % SMALLEST_PAGE_SIZE == 0;
        if (starts_page && !sys_is_readable(&words[i]))
            break;
        uintptr_t address = words[i] & arch_return_address_mask();
        if ((known_depth < 0 || known_depth == i) &&
            address - dispatch.libc_abort < ABORT_SIZE_MAX &&
            arch_call_target(address) == dispatch.libc_raise) {
            known_depth = i;
            return true;
        }
    }
    return false;
}

/*
 * When a handler returns into abort(), libc resets the signal where we cannot see it and raises it
 * again, so this is the last chance to report.
 */
static void run_abort_handler(signal_handler *handler, siginfo_t *info, ucontext_t *context)
{
    bool is_abort = comes_from_abort(info, context);
    handler(SIGABRT, info, context);
    if (is_abort)
        handler_on_fatal_signal(info, context);
}

void dispatch_handled(int number, siginfo_t *info, void *context)
{
    /*
     * The kernel would not have run the handler: a sent signal waits, and a fault kills. But a
     * record with no witness may be stale, and nobody is killed on its word.
     */
    if (hidden_mask_holds(number, context) && (info->si_code <= 0 || thread_state.mask.witness)) {
        dispatch_default(number, info, context);
        return;
    }

    if (number == SIGURG && bell_answer(info, context))
        return;
    if (number == settings.options.dump_signal)
        bell_dump_to_output(context);

    struct program_action *action = &dispatch.actions[number];
    signal_handler *handler = action->handler;
    if ((unsigned)action->handler_flags & SA_RESETHAND) {
        action->default_flags = action->handler_flags;
        action->default_mask = action->handler_mask;
        install_default(number, NULL);
    }
    if ((uint64_t)settings.options.signals & SIGNAL_BIT(number))
        remember(info, context);

    struct hidden_mask interrupted_mask = thread_state.mask;
    bool was_in_handler = thread_state.in_program_handler;
    thread_state.in_program_handler = true;
    if (number == SIGABRT)
        run_abort_handler(handler, info, context);
    else
        handler(number, info, context);
    thread_state.in_program_handler = was_in_handler;
    thread_state.mask = interrupted_mask;
}
