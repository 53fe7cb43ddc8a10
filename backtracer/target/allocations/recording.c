#include "backtracer/target/allocations/recording.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/memory/image_exports.h"
#include "protocol/allocations.h"

enum {
    STACKS_MAX = WIRE_STACK_PAGES * WIRE_STACK_PAGE
};

static bool is_recorder(const char *path)
{
    static const char stem[] = "libinquest-allocations";
    return path && strncmp(basename(path), stem, strlen(stem)) == 0;
}

bool recording_is_in(const struct image *image)
{
    return is_recorder(image->path);
}

const struct image *recording_find_recorder(struct process *process)
{
    const struct memory_map *map = &process->map;
    for (size_t i = 0; i < map->count; i++) {
        if (map->mappings[i].executable && is_recorder(map->mappings[i].path))
            return process_image_at(process, map->mappings[i].start);
    }
    return NULL;
}

void recording_init(struct recording *recording, struct process *process,
                    const struct image *recorder)
{
    *recording = (struct recording){process, recorder, RECORDING_UNREADABLE};
    struct wire_allocations *header = recording->header = alloc_zeroed(1, sizeof *header);
    uint64_t address = image_exports_find(recorder, process->memory, WIRE_ALLOCATIONS_SYMBOL);
    if (!address || !target_read(process->target, address, header, sizeof *header) ||
        header->magic != WIRE_ALLOCATIONS_MAGIC || header->version != WIRE_ALLOCATIONS_VERSION)
        return;
    if (header->state != WIRE_RECORDER_RECORDING) {
        recording->state = header->state == WIRE_RECORDER_NO_MEMORY   ? RECORDING_NO_MEMORY
                           : header->state == WIRE_RECORDER_SANITIZED ? RECORDING_SANITIZED
                                                                      : RECORDING_IDLE;
        return;
    }
    recording->state = RECORDING_ON;
    recording->allocator = process_image_at(process, header->allocator);
    recording->has_dropped_blocks = header->dropped_blocks;
    recording->has_dropped_frees = header->dropped_frees;
    recording->has_dropped_stacks = header->dropped_stacks;
    recording->stack_count = MIN(header->stack_count, STACKS_MAX - 1) + 1;
}

void recording_deinit(struct recording *recording)
{
    free(recording->header);
}

struct allocation_stack recording_stack(const struct recording *recording, uint32_t number,
                                        struct arena *arena)
{
    struct page_cache *memory = recording->process->memory;
    uint64_t address;
    struct wire_stack stored;
    if (!number || number >= recording->stack_count ||
        !page_cache_read_word(memory,
                              recording->header->stack_pages[number / WIRE_STACK_PAGE] +
                                  number % WIRE_STACK_PAGE * sizeof address,
                              &address) ||
        !page_cache_read(memory, address, &stored, sizeof stored) || stored.number > number ||
        stored.frame_count > WIRE_STACK_FRAMES)
        return (struct allocation_stack){0};
    uint32_t count = 0;
    while (count < stored.frame_count && !(stored.unloaded >> count & 1))
        count++;
    uint64_t *addresses = arena_alloc(arena, count * sizeof *addresses);
    if (!page_cache_read(memory, address + sizeof stored, addresses, count * sizeof *addresses))
        return (struct allocation_stack){0};
    bool reaches_unloaded = count < stored.frame_count;
    return (struct allocation_stack){addresses, count, reaches_unloaded,
                                     reaches_unloaded || stored.is_cut, stored.interrupted != 0};
}

static void list_mappings(const struct wire_recorder_mapping *mappings, size_t count,
                          span_taker *take, void *argument)
{
    for (size_t i = 0; i < count; i++) {
        struct span span = {mappings[i].address, mappings[i].size};
        if (span.address + span.size > span.address)
            take(argument, span);
    }
}

void recording_list_own_memory(const struct recording *recording, span_taker *take, void *argument)
{
    list_mappings(recording->header->mappings, WIRE_RECORDER_MAPPINGS, take, argument);
}

void recording_list_allocator_memory(const struct recording *recording, span_taker *take,
                                     void *argument)
{
    size_t count = MIN(recording->header->allocator_range_count, WIRE_ALLOCATOR_RANGES);
    AUTO_FREE uint64_t *ranges = alloc_zeroed(count + 1, sizeof *ranges);
    if (!target_read(recording->process->target, recording->header->allocator_ranges, ranges,
                     count * sizeof *ranges))
        return;
    for (size_t i = 0; i < count; i++) {
        uint64_t start = wire_range_start(ranges[i]), end = wire_range_end(ranges[i]);
        if (start < end)
            take(argument, (struct span){start, end - start});
    }
}
