#include "runtime-hook/signals/arrival.h"

#include <sys/resource.h>

#include "protocol/signal_names.h"
#include "runtime-hook/handoff/intermediate.h"
#include "runtime-hook/report/death.h"
#include "runtime-hook/signals/abort.h"
#include "runtime-hook/signals/crash.h"
#include "runtime-hook/signals/dump.h"
#include "runtime-hook/signals/hidden_mask.h"
#include "runtime-hook/signals/program_handler.h"
#include "runtime-hook/signals/resume.h"
#include "runtime-hook/signals/thread_stop.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/state/thread_state.h"
#include "runtime-hook/threads/stopped_threads.h"

/* The call that the sender timed may have ended, and another begun, before the signal came. */
static bool has_slept_anew(const struct wire_siginfo *fields)
{
    struct rusage usage;
    return fields->sleep_count && SYS(getrusage, RUSAGE_THREAD, &usage) == 0 &&
           (uint32_t)usage.ru_nvcsw != fields->sleep_count;
}

/* Those that a dump sends. The program must not hear of them. */
static bool take_if_ours(const struct arrival *arrival, struct call_hint *hint)
{
    const struct wire_siginfo *fields = (const struct wire_siginfo *)arrival->info;
    bool is_trusted = false;
    bool is_request = is_request_signal(arrival->info);
    if (is_request || thread_stop_is_ours(arrival->info)) {
        hint->arrived_at = sys_now();
        if (fields->code == SI_QUEUE && fields->asleep_ms)
            hint->asleep_since =
                hint->arrived_at - MILLISECONDS(has_slept_anew(fields) ? 0 : fields->asleep_ms - 1);
        is_trusted = is_request ? dump_answer_request(fields->nonce, arrival->context)
                                : stopped_threads_enter(arrival->context, 0);
    } else if (arrival->number == STOP_SIGNAL && fields->code > 0) {
        intermediate_reap();
    } else {
        return false;
    }
    hint->siginfo = is_trusted ? fields : NULL;
    return true;
}

static struct tail_call choose_tail_call(const struct arrival *arrival, bool has_handler)
{
    int number = (int)arrival->number;
    siginfo_t *info = arrival->info;
    ucontext_t *context = arrival->context;
    struct call_hint hint = {0};
    if (take_if_ours(arrival, &hint))
        return resume_call(arrival, &hint);
    if (number == STOP_SIGNAL) {
        thread_stop_pass_on(info, context);
        return resume_as_is();
    }
    if (hidden_mask_holds(number, context)) {
        bool is_fault = signal_is_fault(number, info->si_code);
        if (!is_fault && !abort_has_raised(info, context)) {
            hidden_mask_defer(info, context);
            return resume_call(arrival, &hint);
        }
        /* No handler would have run. But a record with no sentinel may be stale. */
        has_handler &= is_fault && !thread_state.mask.sentinel;
    }

    bool dumps = number == settings.options.dump_signal;
    if (dumps)
        dump_to_output(context);
    if (has_handler)
        return program_handler_prepare(arrival);
    if (dumps || !(SIGNALS_FATAL & SIGNAL_BIT(number)) || death_is_spared(info))
        return resume_call(arrival, &hint);
    crash_on_fatal_signal(info, context);
    return resume_as_is();
}

__attribute__((used)) struct tail_call dispatch_arrive(const struct arrival *arrival,
                                                       bool has_handler)
{
    if (arch_came_from_kernel(arrival))
        return choose_tail_call(arrival, has_handler);
    /* An interposer calls us as a function, and expects to get its own mask back. */
    uint64_t mask = 0;
    sys_sigprocmask(SIG_SETMASK, ALL_SIGNALS, &mask);
    choose_tail_call(arrival, has_handler)
        .next((int)arrival->number, arrival->info, arrival->context);
    sys_sigprocmask(SIG_SETMASK, mask | sigset_bits(&arrival->context->uc_sigmask), NULL);
    return resume_as_is();
}
