#include "backtracer/inspect/place.h"

#include <string.h>

#include "backtracer/base/units.h"

/* Or 0. libc puts a thread's control block at the top of its stack, and a guard below. */
static int32_t stack_owner(const struct inspection *inspection, const struct mapping *mapping)
{
    int32_t pid = inspection->report->pid;
    if (strcmp(mapping->path, "[stack]") == 0)
        return pid;
    bool has_guard = mapping > inspection->process->map.mappings &&
                     mapping[-1].end == mapping->start && !mapping[-1].readable &&
                     !mapping->may_hide_guards;
    int32_t owner = 0;
    for (size_t i = 0; i < inspection->snapshot->threads.count && !mapping->inode; i++) {
        const struct thread *record = &inspection->snapshot->threads.all[i];
        if (record->thread_pointer < mapping->start || record->thread_pointer >= mapping->end)
            continue;
        /* Without guard mappings, neighbouring stacks merge, and so can a stack and other data. */
        bool is_at_top = mapping->end - record->thread_pointer < 2 * CACHE_PAGE_SIZE;
        if (owner || record->tid == pid || !(has_guard || is_at_top))
            return 0;
        owner = record->tid;
    }
    return owner;
}

struct place place_of_mapping(struct inspection *inspection, const struct mapping *mapping)
{
    struct arena *arena = &inspection->report->arena;
    int32_t owner = stack_owner(inspection, mapping);
    if (owner)
        return (struct place){"the ", arena_format(arena, "stack of thread %d", owner)};
    if (strcmp(mapping->path, "[heap]") == 0)
        return (struct place){"the ", "heap"};
    if (*mapping->path)
        return (struct place){"", arena_string(arena, mapping->path)};
    struct size_text size = size_text(mapping->end - mapping->start);
    return (struct place){"an ", arena_format(arena, "anonymous mapping of %s", size.text)};
}
