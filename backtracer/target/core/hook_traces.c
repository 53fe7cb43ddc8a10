#include "backtracer/target/core/hook_traces.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/hook/wire_records.h"

enum {
    WORD = sizeof(uint64_t),
    RECORD_REACH = 4096, /* from the stack pointer of a thread that waits, or from the context */
    HOOK_SIZE_MAX = 8 << 20,
};

/* A record of `thread` that lies at `start` or a little above. */
static bool find_record(struct page_cache *memory, uint64_t start, const struct thread *thread,
                        struct thread *recorded)
{
    for (uint64_t at = 0; at < RECORD_REACH; at += WORD) {
        uint64_t address = start - start % WORD + at;
        uint64_t pointer;
        struct wire_thread wire;
        if (!page_cache_read_word(memory, address + offsetof(struct wire_thread, thread_pointer),
                                  &pointer) ||
            pointer != thread->thread_pointer ||
            !page_cache_read(memory, address, &wire, sizeof wire) || wire.tid != thread->tid)
            continue;
        wire_records_take_thread(recorded, &wire);
        return true;
    }
    return false;
}

static void leave_handler(struct page_cache *memory, struct thread *thread)
{
    struct thread recorded;
    /* One from an earlier dump may linger, but its signal frame will not. */
    if (find_record(memory, thread->registers.values[arch.sp], thread, &recorded) &&
        vectors_read(&(struct vector_registers){0}, memory, recorded.signal_context,
                     &recorded.registers))
        *thread = recorded;
}

/* It lies on the stack that the hook keeps for a crash, among its variables. Returns its end. */
static uint64_t find_context(struct process *process, const struct image *hook,
                             struct crash_context *context)
{
    const struct event *event = &process->target->event;
    uint64_t end = hook->end - hook->end % WORD;
    for (uint64_t back = WORD; back < MIN(hook->end - hook->start, HOOK_SIZE_MAX); back += WORD) {
        uint32_t magic;
        if (page_cache_read(process->memory, end - back, &magic, sizeof magic) &&
            magic == WIRE_MAGIC &&
            page_cache_read(process->memory, end - back, context, sizeof *context) &&
            context->header.version == WIRE_VERSION && context->header.size == sizeof *context &&
            context->kind == WIRE_KIND_CRASH && context->tid == event->tid &&
            context->signal.number == event->signal.number)
            return end - back + sizeof *context;
    }
    return 0;
}

static void take_crash(struct process *process, const struct image *hook, struct thread *crashed)
{
    struct target *target = process->target;
    struct crash_context context;
    uint64_t end = find_context(process, hook, &context);
    if (!end)
        return;
    target->event.signal = wire_records_signal(&context.signal);
    if (context.realtime_ns)
        target->event.realtime_ns = context.realtime_ns;
    target->hook.environment = (struct span){context.environment.address, context.environment.size};
    struct thread recorded;
    if (find_record(process->memory, end, crashed, &recorded)) {
        recorded.vectors = crashed->vectors;
        *crashed = recorded;
    }
}

void hook_traces_apply(struct process *process, struct threads *threads)
{
    const struct target *target = process->target;
    const struct image *hook = process_image_at(process, target->hook.code);
    for (size_t i = 0; hook && i < threads->count; i++) {
        struct thread *thread = &threads->all[i];
        if (target->event.kind == EVENT_CRASH && !i)
            take_crash(process, hook, thread);
        else if (image_segment_at(hook, thread->registers.values[arch.pc]))
            leave_handler(process->memory, thread);
    }
}
