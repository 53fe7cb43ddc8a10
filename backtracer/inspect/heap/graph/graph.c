#include "backtracer/inspect/heap/graph/graph.h"

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/graph/reader.h"

enum {
    GRANULE_SIZE = 512,
    PROGRESS_INTERVAL_MS = 100,
    /* With what the analysis will need. */
    COST_PER_OBJECT = 64,
    COST_PER_EDGE = 12,
    COST_PER_ROOT = 256,
};

void heap_deinit(struct heap *heap)
{
    heap_reader_destroy(heap->reader);
    for (size_t i = 0; i < heap->segment_count; i++)
        free(heap->segments[i].index);
    free(heap->segments);
    free(heap->objects);
    free(heap->roots);
    free(heap->first_edge);
    free(heap->edges);
    free(heap->types);
    free(heap->covered);
    arena_deinit(&heap->arena);
}

void heap_add_segment(struct heap *heap, struct heap_segment segment)
{
    heap->segments = alloc_grow(heap->segments, &heap->segment_capacity, heap->segment_count + 1,
                                sizeof segment);
    heap->segments[heap->segment_count++] = segment;
}

void heap_cover(struct heap *heap, uint64_t start, uint64_t end)
{
    heap->covered = alloc_grow(heap->covered, &heap->covered_capacity, heap->covered_count + 1,
                               sizeof *heap->covered);
    heap->covered[heap->covered_count++] = (struct heap_range){start, end};
}

static int compare_segments(const void *left, const void *right)
{
    return COMPARE(((const struct heap_segment *)left)->start,
                   ((const struct heap_segment *)right)->start);
}

/* A corrupt heap can claim the same memory twice. */
void heap_sort_segments(struct heap *heap)
{
    if (!heap->segments)
        return;
    qsort(heap->segments, heap->segment_count, sizeof *heap->segments, compare_segments);
    size_t kept = 0;
    for (size_t i = 0; i < heap->segment_count; i++) {
        if (!kept || heap->segments[i].start >= heap->segments[kept - 1].end)
            heap->segments[kept++] = heap->segments[i];
    }
    heap->segment_count = kept;
}

const struct heap_segment *heap_segment_among(const struct heap_segment *sorted, size_t count,
                                              uint64_t address)
{
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (address < sorted[middle].start)
            high = middle;
        else if (address >= sorted[middle].end)
            low = middle + 1;
        else
            return &sorted[middle];
    }
    return NULL;
}

const struct heap_segment *heap_segment_at(const struct heap *heap, uint64_t address)
{
    return heap_segment_among(heap->segments, heap->segment_count, address);
}

struct heap_object *heap_add_object(struct heap *heap, uint64_t address, uint64_t size)
{
    heap->objects = alloc_grow(heap->objects, &heap->object_capacity, heap->object_count + 1,
                               sizeof *heap->objects);
    struct heap_object *object = &heap->objects[heap->object_count++];
    *object = (struct heap_object){address, (uint32_t)MIN(size / sizeof(uint64_t), UINT32_MAX)};
    return object;
}

static uint64_t end_of(const struct heap_object *object)
{
    return object->address + object->words * sizeof(uint64_t);
}

static void index_segment(const struct heap *heap, struct heap_segment *segment)
{
    size_t granules = (segment->end - segment->start) / GRANULE_SIZE + 1;
    if (!segment->index)
        segment->index = alloc_zeroed(granules, sizeof *segment->index);
    uint32_t object = segment->first_object;
    for (size_t i = 0; i < granules; i++) {
        while (object < segment->end_object &&
               end_of(&heap->objects[object]) <= segment->start + i * GRANULE_SIZE)
            object++;
        segment->index[i] = object;
    }
}

void heap_index_objects(struct heap *heap)
{
    uint32_t kept = 0;
    for (size_t segment = 0; segment < heap->segment_count; segment++) {
        struct heap_segment *at = &heap->segments[segment];
        uint32_t first = kept;
        for (uint32_t i = at->first_object; i < at->end_object; i++) {
            if (heap->objects[i].words)
                heap->objects[kept++] = heap->objects[i];
        }
        at->first_object = first;
        at->end_object = kept;
        if (kept - first > 1 || at->index)
            index_segment(heap, at);
    }
    heap->object_count = kept;
}

uint32_t heap_find(const struct heap *heap, uint64_t address)
{
    const struct heap_segment *segment = heap_segment_at(heap, address);
    if (!segment)
        return NO_NODE;
    uint32_t object = segment->index ? segment->index[(address - segment->start) / GRANULE_SIZE]
                                     : segment->first_object;
    while (object < segment->end_object && end_of(&heap->objects[object]) <= address)
        object++;
    return object < segment->end_object && heap->objects[object].address <= address ? object
                                                                                    : NO_NODE;
}

void heap_prefetch(const struct heap *heap, uint64_t soon, uint64_t later)
{
    const struct heap_segment *segment = heap_segment_at(heap, later);
    if (segment && segment->index)
        __builtin_prefetch(&segment->index[(later - segment->start) / GRANULE_SIZE]);
    segment = heap_segment_at(heap, soon);
    if (segment && segment->index)
        __builtin_prefetch(&heap->objects[segment->index[(soon - segment->start) / GRANULE_SIZE]] +
                           2);
}

void heap_count_free(struct heap *heap, uint64_t address, uint64_t size)
{
    heap->free_bytes += size;
    for (struct heap_watch *watch = heap->watches; watch < heap->watches + heap->watch_count;
         watch++) {
        uint64_t offset = watch->address - address;
        if (offset < size)
            watch->freed =
                (struct heap_dangling){watch->name, address, (int64_t)size, (int64_t)offset};
    }
}

void heap_note_partial(struct heap *heap, const char *text)
{
    heap->is_partial = heap->inspection->report->notes.incomplete = true;
    notes_add(&heap->inspection->report->notes, NOTE_HEAP_PARTIAL, "%s", text);
}

bool heap_refuse(struct heap *heap, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *why = arena_vformat(&heap->arena, format, arguments);
    va_end(arguments);
    heap->refusal = arena_format(&heap->arena, "the heap cannot be read: %s", why);
    notes_add(&heap->inspection->report->notes, NOTE_HEAP_UNKNOWN, "%s", heap->refusal);
    return false;
}

static uint64_t cost_of(const struct heap *heap)
{
    return heap->object_count * COST_PER_OBJECT + heap->edge_count * COST_PER_EDGE +
           heap->root_count * COST_PER_ROOT;
}

void heap_tell_progress(struct heap *heap, const char *activity, size_t done, size_t total)
{
    if (!heap->listener.hear_progress || !deadline_passed(heap->next_progress))
        return;
    heap->next_progress = deadline_after(monotonic_ns(), PROGRESS_INTERVAL_MS);
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, activity);
    if (total)
        buffer_format(&text, ": %zu%%", done * 100 / total);
    else if (done)
        buffer_format(&text, ": %zu", done);
    if (!heap->listener.hear_progress(heap->listener.argument, text.bytes))
        heap->deadline = (struct deadline){0};
}

bool heap_may_go_on(struct heap *heap, const char *activity, size_t done, size_t total)
{
    heap_tell_progress(heap, activity, done, total);
    const char *shortage = NULL;
    if (heap->object_count >= HEAP_OBJECTS_MAX || heap->edge_count >= HEAP_EDGES_MAX)
        shortage = "the limit of 50 million objects or 400 million pointers was reached";
    else if (cost_of(heap) > heap->memory_budget)
        shortage = "it would take more than max-memory allows";
    else if (deadline_passed(heap->deadline))
        shortage = "time ran out";
    if (shortage && !heap->was_cut_short)
        heap_note_partial(
            heap, arena_format(&heap->arena, "the heap was read only in part: %s", shortage));
    heap->was_cut_short |= shortage != NULL;
    return !shortage;
}
