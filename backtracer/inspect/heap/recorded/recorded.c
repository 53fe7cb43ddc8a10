#include "backtracer/inspect/heap/recorded/recorded.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/glibc/glibc.h"
#include "backtracer/inspect/heap/recorded/survey.h"
#include "backtracer/target/allocations/binding.h"
#include "backtracer/target/allocations/live_blocks.h"
#include "backtracer/target/memory/image_exports.h"

enum {
    WORD = sizeof(uint64_t),
    /* A segment's index grows with its extent, so it ends at a gap or an object that is larger. */
    STRETCH_MAX = 256 << 10,
};

struct walk {
    struct heap *heap;
    struct recording recording;
    struct survey survey;
    size_t next_surveyed; /* the first of its blocks that no record has reached yet */

    uint32_t *stack_numbers;
    uint8_t *slack;
    size_t number_capacity, slack_capacity;
    uint64_t end;            /* of the last object */
    uint64_t joinable_until; /* an object that starts below this may share its segment */
    const struct mapping *mapping;
    const struct heap_range *range;

    bool has_resizing, has_impossible;
};

static void walk_deinit(struct walk *walk)
{
    recording_deinit(&walk->recording);
    survey_deinit(&walk->survey);
    free(walk->stack_numbers);
    free(walk->slack);
}

static const struct heap_range *range_at(struct walk *walk, uint64_t address)
{
    if (!walk->range || address < walk->range->start || address >= walk->range->end)
        walk->range = survey_range_at(&walk->survey, address);
    return walk->range;
}

static bool is_mapped(struct walk *walk, uint64_t start, uint64_t end)
{
    const struct memory_map *map = &walk->heap->inspection->process->map;
    if (!walk->mapping || start < walk->mapping->start || start >= walk->mapping->end)
        walk->mapping = memory_map_find(map, start);
    const struct mapping *last = walk->mapping;
    while (last && last->end < end)
        last =
            last + 1 < map->mappings + map->count && last[1].start == last->end ? last + 1 : NULL;
    return last;
}

/* No part of a segment is a root, so a gap in it must be the allocator's. */
static uint64_t joinable_until(struct walk *walk, uint64_t start, uint64_t end)
{
    const struct heap_range *range = range_at(walk, start);
    if (end - start > STRETCH_MAX)
        return 0;
    if (range)
        return MIN(range->end, end + STRETCH_MAX);
    /* Nobody maps less than a page, but sbrk and an image's variables do not go by pages. */
    bool is_shared_out = walk->mapping->inode || *walk->mapping->path;
    return end + (is_shared_out ? 2 * WORD : CACHE_PAGE_SIZE - WORD) + 1;
}

static void add_object(struct walk *walk, uint64_t address, uint64_t size, uint32_t stack)
{
    struct heap *heap = walk->heap;
    uint64_t start = address - address % WORD, end = roundup(address + MAX(size, 1), WORD);
    if (end <= start || size > UINT64_MAX - address || start < walk->end ||
        !is_mapped(walk, start, end)) {
        walk->has_impossible = true;
        return;
    }
    uint32_t number = (uint32_t)heap->object_count;
    if (start >= walk->joinable_until || end - start > STRETCH_MAX)
        heap_add_segment(heap, (struct heap_segment){start, .first_object = number});
    heap_add_object(heap, start, end - start);
    heap->segments[heap->segment_count - 1].end = walk->end = end;
    heap->segments[heap->segment_count - 1].end_object = number + 1;
    walk->joinable_until = joinable_until(walk, start, end);

    if (number >= walk->number_capacity || number >= walk->slack_capacity) {
        walk->stack_numbers = alloc_grow(walk->stack_numbers, &walk->number_capacity, number + 1,
                                         sizeof *walk->stack_numbers);
        walk->slack = alloc_grow(walk->slack, &walk->slack_capacity, number + 1, 1);
    }
    walk->stack_numbers[number] = stack < walk->recording.stack_count ? stack : 0;
    walk->slack[number] = (uint8_t)(end - start - size);
}

/* Adds the blocks below `address` that have no record. Returns whether one holds the address. */
static bool catch_up(struct walk *walk, uint64_t address)
{
    for (; walk->next_surveyed < walk->survey.block_count; walk->next_surveyed++) {
        const struct heap_object *block = &walk->survey.blocks[walk->next_surveyed];
        uint64_t size = (uint64_t)block->words * WORD;
        if (block->address + size > address)
            return block->address <= address;
        if (block->address >= walk->end)
            add_object(walk, block->address, size, 0);
    }
    return false;
}

static bool take_blocks(void *argument, const struct live_block *blocks, size_t count)
{
    struct walk *walk = argument;
    for (const struct live_block *block = blocks; block < blocks + count; block++) {
        walk->has_resizing |= block->is_resizing;
        bool is_in_use = catch_up(walk, block->address);
        /* One that the allocator has as free was freed behind the recorder's back. */
        if (!block->is_resizing &&
            (is_in_use || !walk->survey.lists_blocks || !range_at(walk, block->address)))
            add_object(walk, block->address, block->size, block->stack);
    }
    return heap_may_go_on(walk->heap, "finding objects", walk->heap->object_count, 0);
}

static void *keep(struct heap *heap, const void *bytes, size_t size)
{
    void *copy = arena_alloc(&heap->arena, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

/* Only those of live objects. */
static void copy_stacks(const struct walk *walk, struct recorded_heap *recorded)
{
    struct heap *heap = walk->heap;
    recorded->stack_count = 1;
    for (size_t i = 0; i < heap->object_count; i++)
        recorded->stack_count = MAX(recorded->stack_count, recorded->stack_numbers[i] + 1);
    AUTO_FREE bool *is_used = alloc_zeroed(recorded->stack_count, sizeof *is_used);
    for (size_t i = 0; i < heap->object_count; i++)
        is_used[recorded->stack_numbers[i]] = true;
    recorded->stacks = arena_alloc(&heap->arena, recorded->stack_count * sizeof *recorded->stacks);
    for (uint32_t i = 1; i < recorded->stack_count; i++) {
        if (is_used[i] && heap_may_finish(heap, "reading stacks", i, recorded->stack_count))
            recorded->stacks[i] = recording_stack(&walk->recording, i, &heap->arena);
    }
}

static void keep_records(const struct walk *walk)
{
    struct heap *heap = walk->heap;
    const struct survey *survey = &walk->survey;
    struct recorded_heap *recorded = arena_alloc(&heap->arena, sizeof *recorded);
    recorded->stack_numbers =
        keep(heap, walk->stack_numbers, heap->object_count * sizeof *walk->stack_numbers);
    recorded->slack = keep(heap, walk->slack, heap->object_count);
    copy_stacks(walk, recorded);
    recorded->allocator_memory =
        keep(heap, survey->owned, survey->owned_count * sizeof *survey->owned);
    recorded->allocator_memory_count = survey->owned_count;
    const struct image *allocator = walk->recording.allocator;
    if (allocator && !allocator->is_program &&
        image_exports_find(allocator, heap->inspection->process->memory, "tc_malloc"))
        recorded->allocator_image = (struct heap_range){allocator->start, allocator->end};
    if (survey->lists_blocks && !glibc_is_in(allocator))
        recorded->musl = allocator;
    heap->recorded = recorded;
}

static void note_shortcomings(const struct walk *walk, bool is_readable)
{
    struct heap *heap = walk->heap;
    const struct recording *recording = &walk->recording;
    const struct image *bypass = binding_find_bypass(recording);
    if (bypass)
        heap_note_partial(heap, arena_format(&heap->arena,
                                             "%s calls the allocator past the recorder, so the "
                                             "answers are partial",
                                             bypass->path));
    if (recording->has_dropped_blocks || recording->has_dropped_frees)
        heap_note_partial(heap, "the recorder ran out of room, or had yet to take in some calls, "
                                "so the answers are partial");
    else if (!is_readable || walk->has_impossible)
        heap_note_partial(heap, "some records of allocations cannot be read or cannot be true, so "
                                "the answers are partial");
    if (walk->has_resizing)
        heap_note_moving(heap, "a thread was inside realloc, so the answers are partial");
    /* A change that a thread has queued counts as dropped until it is made. */
    heap->looks_damaged |=
        walk->has_resizing || recording->has_dropped_blocks || recording->has_dropped_frees;
    if (recording->has_dropped_stacks)
        notes_add(&heap->inspection->report->notes, NOTE_HEAP_PARTIAL,
                  "the recorder had no room for some stacks, so the answers about sites are "
                  "partial");
}

static void cover(void *heap, struct span span)
{
    heap_cover(heap, span.address, span.address + span.size);
}

static void cover_tables(struct walk *walk)
{
    struct heap *heap = walk->heap;
    size_t first = heap->covered_count;
    recording_list_own_memory(&walk->recording, cover, heap);
    size_t count = heap->covered_count - first;
    struct heap_range *tables = arena_alloc(&heap->arena, count * sizeof *tables);
    for (size_t i = 0; i < count; i++)
        tables[i] = heap->covered[first + i];
    heap->recorded->tables = tables;
    heap->recorded->table_count = count;
}

bool recorded_walk(struct heap *heap, const struct image *recorder)
{
    static const char *const obstacles[] = {
        [RECORDING_UNREADABLE] =
            "the records of its allocations are damaged, or of a later release",
        [RECORDING_IDLE] = "the recorder of its allocations has not started",
        [RECORDING_NO_MEMORY] = "the recorder of its allocations could get no memory",
        [RECORDING_SANITIZED] = "malloc comes from a sanitizer, and a sanitizer's cannot be read",
    };
    CLEANUP(walk_deinit) struct walk walk = {heap};
    recording_init(&walk.recording, heap->inspection->process, recorder);
    if (walk.recording.state != RECORDING_ON)
        return heap_refuse(heap, "%s", obstacles[walk.recording.state]);

    survey_init_for_heap(&walk.survey, heap, &walk.recording);
    bool is_readable = live_blocks_list(&walk.recording, take_blocks, &walk);
    if (!heap->was_cut_short)
        catch_up(&walk, UINT64_MAX);
    heap_index_objects(heap);
    keep_records(&walk);
    note_shortcomings(&walk, is_readable);

    cover_tables(&walk);
    for (size_t i = 0; i < walk.survey.owned_count; i++)
        heap_cover(heap, walk.survey.owned[i].start, walk.survey.owned[i].end);
    return true;
}

bool recorded_is_allocators_own(const struct heap *heap, uint32_t object)
{
    const struct allocation_stack *stack = &heap->recorded->stacks[recorded_stack_of(heap, object)];
    struct heap_range image = heap->recorded->allocator_image;
    for (size_t i = 0; i < stack->count; i++) {
        if (stack->addresses[i] >= image.start && stack->addresses[i] < image.end)
            return true;
    }
    return !stack->count;
}
