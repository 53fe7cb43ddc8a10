#include "backtracer/target/hook_data.h"

#include "backtracer/base/code_owner.h"
#include "backtracer/target/memory/image_exports.h"
#include "protocol/api_records.h"
#include "protocol/published.h"

struct hook_data hook_data_find(struct process *process)
{
    for (size_t i = 0; i < process->map.count; i++) {
        const struct mapping *mapping = &process->map.mappings[i];
        if (!mapping->executable || code_owner_of_image(mapping->path) != OWNER_HOOK)
            continue;
        const struct image *image = process_image_at(process, mapping->start);
        uint64_t address =
            image ? image_exports_find(image, process->memory, WIRE_PUBLISHED_SYMBOL) : 0;
        struct wire_published wire;
        if (address && page_cache_read(process->memory, address, &wire, sizeof wire) &&
            wire.header.magic == WIRE_MAGIC && wire.header.version == WIRE_VERSION)
            return (struct hook_data){
                .code = image->start,
                .options = {wire.options.address, wire.options.size},
                .start_directory = {wire.start_directory.address, wire.start_directory.size},
                .annotations = wire.annotations,
                .journal_slabs = wire.journal_slabs,
                .thread_facts_offset = wire.thread_facts_offset,
                .refuses_dumps = !wire.answers_dumps,
            };
    }
    return (struct hook_data){0};
}

void hook_data_add_facts(const struct hook_data *hook, struct target *target, struct thread *thread)
{
    struct wire_thread_facts facts;
    if (!hook->thread_facts_offset || !thread->thread_pointer ||
        !target_read(target, thread->thread_pointer + hook->thread_facts_offset, &facts,
                     sizeof facts))
        return;
    thread->started_by = facts.started_by;
    thread->origin = facts.origin;
    thread->signal_stack = facts.signal_stack;
}

bool hook_data_read_origin(struct page_cache *memory, const struct thread *thread,
                           struct saved_stack *saved)
{
    struct wire_origin wire;
    size_t header_size = offsetof(struct wire_origin, stack);
    if (!thread->origin || !page_cache_read(memory, thread->origin, &wire, header_size))
        return false;
    *saved = (struct saved_stack){
        wire.sp, wire.fp, {thread->origin + header_size, MIN(wire.size, sizeof wire.stack)}};
    return true;
}

const char *hook_data_read_stall(struct target *target, int64_t *ms, struct arena *arena)
{
    struct wire_stall wire;
    if (!target_read(target, target->event.subject.address, &wire, sizeof wire))
        return NULL;
    *ms = MAX(wire.ms, 0);
    return arena_substring(arena, wire.name, sizeof wire.name - 1);
}
