#include "backtracer/target/published.h"

#include <string.h>

#include "backtracer/target/image_exports.h"

const struct image *published_find(struct process *process, struct wire_published *published)
{
    for (size_t i = 0; i < process->map.count; i++) {
        const struct mapping *mapping = &process->map.mappings[i];
        if (!mapping->executable || !strstr(basename(mapping->path), "libinquest"))
            continue;
        const struct image *image = process_image_at(process, mapping->start);
        uint64_t address =
            image ? image_exports_find(image, process->memory, WIRE_PUBLISHED_SYMBOL) : 0;
        if (address && page_cache_read(process->memory, address, published, sizeof *published) &&
            published->header.magic == WIRE_MAGIC && published->header.version == WIRE_VERSION)
            return image;
    }
    *published = (struct wire_published){0};
    return NULL;
}

void published_add_facts(const struct wire_published *published, struct target *target,
                         struct wire_thread *record)
{
    struct wire_thread_facts facts;
    if (!published->thread_facts_offset || !record->thread_pointer ||
        !target_read(target, record->thread_pointer + published->thread_facts_offset, &facts,
                     sizeof facts))
        return;
    record->started_by = facts.started_by;
    record->origin = facts.origin;
    record->signal_stack = facts.signal_stack;
}
