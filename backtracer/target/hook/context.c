#include "backtracer/target/hook/context.h"

#include <string.h>

static struct span span_of(struct wire_span wire)
{
    return (struct span){wire.address, wire.size};
}

static struct signal_info signal_of(const struct wire_signal *wire)
{
    return (struct signal_info){wire->number,      wire->code,       wire->address,
                                wire->sender_pid,  wire->sender_uid, wire->syscall,
                                wire->syscall_abi, wire->trap,       wire->trap_detail};
}

static struct event event_of(const struct crash_context *context)
{
    static const enum event_kind kinds[] = {
        [WIRE_KIND_CRASH] = EVENT_CRASH,     [WIRE_KIND_DUMP] = EVENT_DUMP,
        [WIRE_KIND_STALL] = EVENT_STALL,     [WIRE_KIND_SYMBOLS] = EVENT_ADDRESSES,
        [WIRE_KIND_JOURNAL] = EVENT_JOURNAL, [WIRE_KIND_HEAP] = EVENT_HEAP,
    };
    return (struct event){
        .kind = context->kind < COUNT_OF(kinds) ? kinds[context->kind] : EVENT_UNKNOWN,
        .signal = signal_of(&context->signal),
        .tid = context->tid,
        .is_by_call = context->flags & WIRE_BY_CALL,
        .selected_tid = context->selected_tid,
        .subject = span_of(context->subject),
        /* A filter may have kept the hook from the clock. */
        .monotonic_ns = context->realtime_ns ? context->monotonic_ns : monotonic_ns(),
        .realtime_ns = context->realtime_ns,
    };
}

void context_read(struct hook_target *hook, const struct crash_context *context)
{
    if (context->flags & (WIRE_FOR_REQUESTER | WIRE_TO_CALLER))
        hook->audience = context->flags & WIRE_FOR_REQUESTER ? AUDIENCE_REQUESTER : AUDIENCE_CALLER;
    hook->headline_is_out = context->flags & WIRE_HEADLINE_WRITTEN;
    hook->deadline_ms = MIN(context->deadline_ms, UINT32_MAX);

    struct target *target = &hook->target;
    target->event = event_of(context);
    target->pid = context->pid;
    memcpy(target->name, context->process_name, sizeof target->name - 1);
    memcpy(target->hostname, context->hostname, sizeof target->hostname - 1);
    target->program_headers = context->program_headers.address;
    target->vdso = context->vdso;
    target->executable_name = context->executable_name;
    target->has_missed_threads = context->flags & WIRE_THREADS_MISSED;
    target->has_sleeping_threads = context->flags & WIRE_THREADS_ASLEEP;
    target->has_unlisted_threads = context->flags & WIRE_THREADS_UNLISTED;
    target->hook = (struct hook_data){
        .code = context->hook_code,
        .options = span_of(context->options),
        .start_directory = span_of(context->start_directory),
        .environment = span_of(context->environment),
        .annotations = context->annotations,
        .journal_slabs = context->journal_slabs,
        .options_were_too_long = context->flags & WIRE_OPTIONS_TOO_LONG,
        .daemon_error = context->daemon_error,
        .output_error = context->output_error,
    };
}

void context_read_thread(struct thread *thread, const struct wire_thread *wire)
{
    *thread = (struct thread){
        .tid = wire->tid,
        .thread_pointer = wire->thread_pointer,
        .handled = {signal_of(&wire->handled.signal), wire->handled.pc, wire->handled.sp},
        .started_by = wire->started_by,
        .origin = wire->origin,
        .signal_stack = wire->signal_stack,
        .also_crashed = wire->flags & WIRE_THREAD_ALSO_CRASHED,
    };
    memcpy(thread->name, wire->name, sizeof thread->name - 1);
    thread_set_registers(thread, wire->registers);
}
