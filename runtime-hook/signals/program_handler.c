#include "runtime-hook/signals/program_handler.h"

#include "runtime-hook/report/report.h"
#include "runtime-hook/signals/abort.h"
#include "runtime-hook/signals/crash.h"
#include "runtime-hook/signals/frame.h"
#include "runtime-hook/signals/hidden_mask.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/state/thread_state.h"

/* A handler that gives up may raise the signal anew and return, and its siginfo is then gone. */
static void remember(const siginfo_t *info, const ucontext_t *context)
{
    struct wire_handled_signal *handled = &thread_state.handled;
    uint64_t pc = arch_pc(context);
    uint64_t sp = arch_sp(context);
    bool is_same_place =
        handled->pc == pc && handled->sp == sp && handled->signal.number == info->si_signo;
    if (is_same_place && info->si_code <= 0 && info->si_pid == sys_getpid())
        return;
    handled->pc = pc;
    handled->sp = sp;
    wire_signal_init(&handled->signal, info, context);
}

static uint64_t enter_mask(int number, uint64_t handler_mask, uint64_t real_before)
{
    uint64_t wanted = hidden_mask_apparent(real_before);
    /* The context has the mask to return to. The signal got in under another. */
    if (thread_state.suspend_mask && (real_before & SIGNAL_BIT(number)))
        wanted = real_before = sigset_bits(thread_state.suspend_mask);
    thread_state.suspend_mask = NULL;
    return hidden_mask_change(wanted | handler_mask, real_before);
}

/*
 * A signal that only we catch may have waited for the handler. If it came in after the return, it
 * would seem to be what broke off the thread's system call, and the call would be made again.
 */
static void let_ours_in(const ucontext_t *context, uint64_t handler_mask)
{
    uint64_t ours = dispatch.watched & ~(dispatch.handled | (uint64_t)settings.options.signals);
    ours &= handler_mask & ~hidden_mask_apparent(sigset_bits(&context->uc_sigmask));
    if (ours)
        sys_sigprocmask(SIG_UNBLOCK, ours, NULL);
}

static void run(int number, siginfo_t *info, void *argument)
{
    ucontext_t *context = argument;
    const struct program_action *action = &dispatch_actions[number];
    signal_handler *handler = action->handler;
    uint32_t flags = action->handler_flags;
    uint64_t handler_mask = action->handler_mask | (flags & SA_NODEFER ? 0 : SIGNAL_BIT(number));
    if (flags & SA_RESETHAND)
        dispatch_reset(number);
    bool is_reported = (uint64_t)settings.options.signals & SIGNAL_BIT(number);
    bool is_abort = is_reported && abort_has_raised(info, context);

    struct hidden_mask interrupted_mask = thread_state.mask;
    sys_sigprocmask(SIG_SETMASK,
                    enter_mask(number, handler_mask, sigset_bits(&context->uc_sigmask)), NULL);
    handler(number, info, context);
    /* abort() now resets the signal out of our sight, so this is the last chance to report. */
    if (is_abort)
        crash_on_fatal_signal(info, context);
    if (is_reported)
        remember(info, context);
    thread_state.mask = interrupted_mask;
    let_ours_in(context, handler_mask);
}

static void die_for_want_of_stack(int number, siginfo_t *info, void *context)
{
    if (number != SIGSEGV || info->si_code <= 0)
        *info = (siginfo_t){.si_signo = SIGSEGV, .si_code = SI_KERNEL};
    crash_on_fatal_signal(info, context);
}

bool program_handler_looks_like_go(const struct program_action *action)
{
    const uint32_t flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    return (action->handler_flags & flags) == flags &&
           (action->handler_mask & SIGNALS_FATAL) == SIGNALS_FATAL;
}

/*
 * Go asks the kernel, and takes an alternate stack that it finds for its own. So its handlers
 * belong on ours, and so does any that interrupts a goroutine, whose stack has no room to spare.
 */
static bool is_ours_in_place_of_another(const struct arrival *arrival,
                                        const struct program_action *action)
{
    return thread_state.shown_stack.ss_size ||
           (dispatch.has_go &&
            (program_handler_looks_like_go(action) || !frame_interrupted_own_stack(arrival)));
}

struct tail_call program_handler_prepare(const struct arrival *arrival)
{
    const struct program_action *action = &dispatch_actions[arrival->number];
    bool is_on_ours =
        (uintptr_t)arrival->context->uc_stack.ss_sp == thread_state.facts.signal_stack;
    bool asked_for_it = (action->handler_flags & SA_ONSTACK) &&
                        (!is_on_ours || is_ours_in_place_of_another(arrival, action));
    if (asked_for_it || !frame_is_on_alternate_stack(arrival))
        return (struct tail_call){0, run};
    intptr_t shift = frame_move(arrival, 0);
    return (struct tail_call){shift, shift ? run : die_for_want_of_stack};
}
