#include "backtracer/inspect/heap/graph/graph.h"

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/graph/reader.h"

enum {
    OBJECTS_PER_GRANULE = 4, /* at most, on average */
    FIND_BATCH = 128,
    PROGRESS_INTERVAL_MS = 100,
    /* With what the analysis will need. */
    COST_PER_OBJECT = 72,
    COST_PER_EDGE = 12,
    COST_PER_ROOT = 256,
    GRACE_PERCENT = 25, /* of the time that is left */
    GRACE_EDGES = 1 << 16,
};

/* Times, as multiples of that to fetch and scan a word. They hold on a slow or busy machine too. */
enum {
    READING_PER_OBJECT = 8,
    READING_PER_EDGE = 8,
    /* The steps that cannot be cut short: those that always run, and those after the dominators. */
    TOTALS_PER_OBJECT = 12,
    RANKING_PER_OBJECT = 40,
    RANKING_PER_EDGE = 4,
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
    free(heap->listed_offsets);
    free(heap->types);
    free(heap->vtables);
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
    if (!count)
        return NULL;
    for (; count > 1; count -= count / 2)
        sorted += sorted[count / 2].start <= address ? count / 2 : 0;
    return address >= sorted->start && address < sorted->end ? sorted : NULL;
}

const struct heap_segment *heap_segment_at(const struct heap *heap, uint64_t address)
{
    return heap_segment_among(heap->segments, heap->segment_count, address);
}

struct heap_object *heap_add_object(struct heap *heap, uint64_t address, uint64_t size)
{
    if (heap->object_count >= heap->object_capacity)
        heap->objects = alloc_grow(heap->objects, &heap->object_capacity, heap->object_count + 1,
                                   sizeof *heap->objects);
    struct heap_object *object = &heap->objects[heap->object_count++];
    *object = (struct heap_object){address, (uint32_t)MIN(size / sizeof(uint64_t), UINT32_MAX)};
    return object;
}

static void index_segment(const struct heap *heap, struct heap_segment *segment)
{
    free(segment->index);
    segment->index = NULL;
    size_t count = segment->end_object - segment->first_object;
    if (count <= OBJECTS_PER_GRANULE)
        return;
    uint64_t size = segment->end - segment->start;
    unsigned shift = 0;
    while (size >> shift > 2 * count / OBJECTS_PER_GRANULE)
        shift++;
    size_t granules = (size >> shift) + 2;
    uint32_t *index = alloc_zeroed(granules + 1, sizeof *index);
    index[0] = segment->first_object;
    for (uint32_t i = segment->first_object; i < segment->end_object; i++) {
        uint64_t offset = heap->objects[i].address - segment->start;
        index[MIN(offset ? ((offset - 1) >> shift) + 1 : 0, granules)] = i;
    }
    for (size_t i = 1; i < granules; i++)
        index[i] = MAX(index[i], index[i - 1]);
    segment->index = index;
    segment->granule_shift = shift;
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
        index_segment(heap, at);
    }
    heap->object_count = kept;
}

/* Objects in a row, of which one may hold an address. */
struct candidates {
    uint32_t first;
    uint32_t count;
};

static const uint32_t *granule_of(const struct heap_segment *segment, uint64_t address)
{
    return &segment->index[(address - segment->start) >> segment->granule_shift];
}

static struct candidates candidates_in(const struct heap_segment *segment, uint64_t address)
{
    if (!segment)
        return (struct candidates){0};
    if (!segment->index)
        return (struct candidates){segment->first_object,
                                   segment->end_object - segment->first_object};
    const uint32_t *granule = granule_of(segment, address);
    return (struct candidates){granule[0], granule[1] - granule[0] + 1};
}

static uint32_t find_among(const struct heap *heap, struct candidates among, uint64_t address)
{
    if (!among.count)
        return NO_NODE;
    const struct heap_object *objects = heap->objects;
    uint32_t at = among.first;
    /* Two steps are taken even if fewer would do, which makes the loop's end predictable. */
    for (uint32_t count = among.count, step = 0; step < 2 || count > 1; count -= count / 2, step++)
        at += count / 2 & -(uint32_t)(objects[at + count / 2].address <= address);
    return address - objects[at].address < objects[at].words * sizeof(uint64_t) ? at : NO_NODE;
}

uint32_t heap_find(const struct heap *heap, uint64_t address)
{
    return find_among(heap, candidates_in(heap_segment_at(heap, address), address), address);
}

static void find_batch(const struct heap *heap, const uint64_t *addresses, uint32_t *objects,
                       size_t count)
{
    const struct heap_segment *segments[FIND_BATCH];
    struct candidates candidates[FIND_BATCH];
    for (size_t i = 0; i < count; i++) {
        segments[i] = heap_segment_at(heap, addresses[i]);
        if (segments[i] && segments[i]->index)
            __builtin_prefetch(granule_of(segments[i], addresses[i]));
    }
    for (size_t i = 0; i < count; i++) {
        candidates[i] = candidates_in(segments[i], addresses[i]);
        if (candidates[i].count) {
            __builtin_prefetch(&heap->objects[candidates[i].first]);
            __builtin_prefetch(&heap->objects[candidates[i].first + candidates[i].count - 1]);
        }
    }
    for (size_t i = 0; i < count; i++)
        objects[i] = find_among(heap, candidates[i], addresses[i]);
}

void heap_find_all(const struct heap *heap, const uint64_t *addresses, uint32_t *objects,
                   size_t count)
{
    for (size_t done = 0; done < count; done += FIND_BATCH)
        find_batch(heap, addresses + done, objects + done, MIN(count - done, FIND_BATCH));
}

static int compare_listed(const void *left, const void *right)
{
    return COMPARE(((const struct listed_offset *)left)->edge,
                   ((const struct listed_offset *)right)->edge);
}

uint32_t heap_edge_offset(const struct heap *heap, size_t edge)
{
    if (heap->edges[edge].target_word != TARGET_WORD_LISTED)
        return heap->edges[edge].target_word * (uint32_t)sizeof(uint64_t);
    const struct listed_offset *listed =
        bsearch(&(struct listed_offset){(uint32_t)edge}, heap->listed_offsets,
                heap->listed_offset_count, sizeof *listed, compare_listed);
    return listed->offset;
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
    heap->was_only_moving = false;
    notes_add(&heap->inspection->report->notes, NOTE_HEAP_PARTIAL, "%s", text);
}

static bool has_time_for(const struct heap *heap, uint64_t work)
{
    return (double)monotonic_ns() + heap->pace_ns * (double)work < (double)heap->deadline.at_ns;
}

bool heap_analysis_is_late(const struct heap *heap)
{
    return heap->may_cut_analysis && !has_time_for(heap, heap->object_count * RANKING_PER_OBJECT +
                                                             heap->edge_count * RANKING_PER_EDGE);
}

void heap_note_late(const struct heap *heap, const char *left_out)
{
    struct notes *notes = &heap->inspection->report->notes;
    notes->incomplete = true;
    notes_add(notes, NOTE_HEAP_PARTIAL, "the heap was analysed only in part: time ran out for %s",
              left_out);
}

void heap_note_moving(struct heap *heap, const char *text)
{
    bool was_whole = !heap->is_partial || heap->was_only_moving;
    heap_note_partial(heap, text);
    heap->was_only_moving = was_whole;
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
           heap->root_count * COST_PER_ROOT +
           heap->listed_offset_count * sizeof *heap->listed_offsets;
}

static void measure_pace(struct heap *heap)
{
    uint64_t work = 1 + (heap->reader ? heap_reader_total(heap->reader) : 0) +
                    heap->object_count * READING_PER_OBJECT + heap->edge_count * READING_PER_EDGE;
    int64_t now = monotonic_ns();
    heap->began_ns = heap->began_ns ? heap->began_ns : now;
    heap->pace_ns = (double)(now - heap->began_ns) / (double)work;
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
    measure_pace(heap);
    const char *shortage = NULL;
    if (heap->object_count >= HEAP_OBJECTS_MAX || heap->edge_count >= HEAP_EDGES_MAX)
        shortage = "the limit of 50 million objects or 400 million pointers was reached";
    else if (cost_of(heap) > heap->memory_budget)
        shortage = "it would take more than max-memory allows";
    else if (heap->was_cut_short || !has_time_for(heap, heap->object_count * TOTALS_PER_OBJECT))
        shortage = "time ran out";
    if (shortage && !heap->was_cut_short) {
        heap_note_partial(
            heap, arena_format(&heap->arena, "the heap was read only in part: %s", shortage));
        heap->was_cut_short = true;
        heap->grace = deadline_share(heap->deadline, GRACE_PERCENT);
        heap->grace_edge_limit = heap->edge_count + GRACE_EDGES;
    }
    return !shortage;
}

bool heap_may_finish(struct heap *heap, const char *activity, size_t done, size_t total)
{
    return heap_may_go_on(heap, activity, done, total) ||
           (heap->edge_count < heap->grace_edge_limit && !deadline_passed(heap->grace) &&
            !deadline_passed(heap->deadline));
}
