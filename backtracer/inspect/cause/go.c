/* Go's panics and fatal errors. One that began as a fault is left to be explained as that. */
#include <signal.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/inspect/cause/evidence.h"
#include "backtracer/snapshot/go_crash.h"
#include "backtracer/target/go/last_words.h"
#include "backtracer/target/go/scheduler.h"

enum {
    GIST_MAX = 200
};

/* Parts of the messages of the runtime's fatal errors. */
static const struct {
    const char *sign;
    enum cause_kind kind;
} fatal_errors[] = {
    {"out of memory", CAUSE_OUT_OF_MEMORY},
    {"cannot allocate memory", CAUSE_OUT_OF_MEMORY},
    {"deadlock!", CAUSE_DEADLOCK},
    {"", CAUSE_ABORT},
};

static void conclude(const struct evidence *evidence, enum cause_kind kind, const char *opening,
                     const char *message)
{
    size_t kept = MIN(strcspn(message, "\n"), GIST_MAX);
    evidence_conclude(evidence, kind, "%s: %.*s%s", opening, (int)kept, message,
                      message[kept] && message[kept] != '\n' ? "..." : "");
}

static void diagnose_fatal_error(const struct evidence *evidence, const struct go_crash *crash,
                                 const char *message)
{
    if (strcmp(message, "stack overflow") == 0) {
        struct go_stacks stacks;
        bool is_known = go_stacks_at(crash->module, crash->frame.address, &stacks);
        conclude_stack_overflow(evidence,
                                is_known ? stacks.user.stack_high - stacks.user.stack_low : 0);
        return;
    }
    size_t i = 0;
    while (!strstr(message, fatal_errors[i].sign))
        i++;
    conclude(evidence, fatal_errors[i].kind, "fatal error", message);
}

/* The runtime keeps no frame for the bad address, and so the pc is already its caller's. */
static bool diagnose_bad_call(const struct evidence *evidence, const struct go_crash *crash)
{
    const uint64_t *values = crash->origin.registers.values;
    struct signal_info signal;
    bool is_bad_call;
    if (!go_fault_at(crash->module, values[arch.pc], values[arch.sp], &signal, &is_bad_call) ||
        !is_bad_call)
        return false;
    struct registers registers = crash->origin.registers;
    registers.values[arch.pc] = signal.address;
    struct evidence at_target = *evidence;
    at_target.registers = &registers;
    diagnose_memory_fault(&at_target);
    return true;
}

bool diagnose_go(const struct evidence *evidence)
{
    struct snapshot *snapshot = evidence->inspection->snapshot;
    struct report *report = evidence->report;
    bool has_exited = evidence->process->target->event.exit_status;
    if ((snapshot->signal.number != SIGABRT && !has_exited) || !snapshot->first.registers.known)
        return false;
    struct go_crash crash = go_crash_in(snapshot, snapshot->selected[0].thread);
    if (!crash.kind || crash.origin.signal.number != snapshot->first.signal.number)
        return false;
    const char *message = report->abort_message =
        crash.kind == GO_CRASH_PANIC
            ? go_panic_message(crash.module, crash.frame.address, &report->arena)
            : go_throw_message(crash.module, crash.frame, &report->arena);

    if (crash.origin.signal.number)
        return diagnose_bad_call(evidence, &crash);
    if (crash.is_division)
        evidence_conclude(evidence, CAUSE_DIVIDE_BY_ZERO, "integer division by zero");
    else if (crash.kind == GO_CRASH_PANIC && message)
        conclude(evidence, CAUSE_PANIC, "panic", message);
    else if (crash.kind == GO_CRASH_PANIC)
        evidence_conclude(evidence, CAUSE_PANIC, "a goroutine panicked");
    else if (message)
        diagnose_fatal_error(evidence, &crash, message);
    else
        evidence_conclude(evidence, CAUSE_ABORT, "Go's runtime met a fatal error");
    return true;
}
