#include "backtracer/inspect/heap/edges.h"

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/graph/reader.h"
#include "backtracer/target/memory/rtti.h"

enum {
    WORD = sizeof(uint64_t),
    BATCH_SIZE = 512,
    PLAIN_RUN = 32, /* words */
    ROOTS_EXPECTED = 4096,
    LARGE_OBJECT = 256 * 1024,
    WORDS_PER_CHECK = 64 * 1024,
    VTABLES_MAX = 1 << 20
};

void edges_begin_node(struct heap *heap, size_t node)
{
    heap->first_edge = alloc_grow(heap->first_edge, &heap->first_edge_capacity, node + 1,
                                  sizeof *heap->first_edge);
    heap->first_edge[node] = (uint32_t)heap->edge_count;
}

static void make_room(struct heap *heap, size_t count)
{
    heap->edges = alloc_grow(heap->edges, &heap->edge_capacity, heap->edge_count + count,
                             sizeof *heap->edges);
}

static void list_offset(struct heap *heap, uint64_t offset)
{
    heap->listed_offsets = alloc_grow(heap->listed_offsets, &heap->listed_offset_capacity,
                                      heap->listed_offset_count + 1, sizeof *heap->listed_offsets);
    heap->listed_offsets[heap->listed_offset_count++] =
        (struct listed_offset){(uint32_t)heap->edge_count, (uint32_t)MIN(offset, UINT32_MAX)};
}

/* There must be room for it. */
static inline void add_edge(struct heap *heap, uint32_t word, uint64_t value, uint32_t to)
{
    uint64_t offset = value - heap->objects[to].address;
    uint32_t target_word =
        offset % WORD ? TARGET_WORD_LISTED : (uint32_t)MIN(offset / WORD, TARGET_WORD_LISTED);
    if (target_word == TARGET_WORD_LISTED)
        list_offset(heap, offset);
    heap->edges[heap->edge_count++] = (struct heap_edge){to, target_word, word};
}

void edges_consider(struct heap *heap, uint64_t value, uint64_t word)
{
    uint32_t to = heap_find(heap, value);
    if (to == NO_NODE)
        return;
    make_room(heap, 1);
    add_edge(heap, (uint32_t)MIN(word, UINT32_MAX), value, to);
}

void edges_filter(struct heap *heap, size_t first,
                  bool (*is_wanted)(const struct heap *heap, uint32_t object))
{
    size_t listed = heap->listed_offset_count;
    while (listed && heap->listed_offsets[listed - 1].edge >= first)
        listed--;
    size_t end = heap->edge_count;
    heap->edge_count = first;
    heap->listed_offset_count = listed;
    for (size_t i = first; i < end; i++) {
        struct heap_edge edge = heap->edges[i];
        bool is_listed = edge.target_word == TARGET_WORD_LISTED;
        uint32_t offset = is_listed ? heap->listed_offsets[listed++].offset : 0;
        if (!is_wanted(heap, edge.to))
            continue;
        if (is_listed)
            list_offset(heap, offset);
        heap->edges[heap->edge_count++] = edge;
    }
}

/* Words that may be pointers wait here, to be looked up together. */
struct batch {
    struct heap *heap;
    uint64_t lowest, span; /* of the addresses in the heap */
    /* Until then, first_edge of these objects is a place in the batch. */
    uint32_t first_object, end_object;
    size_t count;
    uint64_t values[BATCH_SIZE];
    uint32_t words[BATCH_SIZE];
};

static void batch_init(struct batch *batch, struct heap *heap)
{
    batch->heap = heap;
    batch->lowest = heap->segment_count ? heap->segments[0].start : 0;
    batch->span =
        heap->segment_count ? heap->segments[heap->segment_count - 1].end - batch->lowest : 0;
    batch->count = batch->first_object = batch->end_object = 0;
}

static void flush(struct batch *batch)
{
    struct heap *heap = batch->heap;
    uint32_t targets[BATCH_SIZE];
    uint32_t edge_at[BATCH_SIZE + 1];
    heap_find_all(heap, batch->values, targets, batch->count);
    make_room(heap, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        edge_at[i] = (uint32_t)heap->edge_count;
        if (targets[i] != NO_NODE)
            add_edge(heap, batch->words[i], batch->values[i], targets[i]);
    }
    edge_at[batch->count] = (uint32_t)heap->edge_count;
    for (uint32_t i = batch->first_object; i < batch->end_object; i++)
        heap->first_edge[i] = edge_at[heap->first_edge[i]];
    batch->first_object = batch->end_object;
    batch->count = 0;
}

/* Most of a large object is often text or numbers. */
static size_t skip_plain_data(const struct batch *batch, const uint64_t *words, size_t count)
{
    size_t skipped = 0;
    while (skipped < count && words[skipped] - batch->lowest >= batch->span)
        skipped++;
    return skipped;
}

/* Returns where it got to, which is `end` or the end of what was read at once. */
static uint64_t scan_some(struct batch *batch, struct words words, uint64_t base, uint64_t start,
                          uint64_t end)
{
    size_t count = MIN(words.count, howmany(end - start, WORD));
    uint64_t first_word = (start - base) / WORD, lowest = batch->lowest, span = batch->span;
    size_t kept = batch->count;
    for (size_t i = 0; i < count; i++) {
        if (i % PLAIN_RUN == PLAIN_RUN - 1)
            i += skip_plain_data(batch, words.at + i, count - 1 - i);
        batch->values[kept] = words.at[i];
        batch->words[kept] = (uint32_t)MIN(first_word + i, UINT32_MAX);
        kept += words.at[i] - lowest < span;
        if (kept == BATCH_SIZE) {
            batch->count = kept;
            flush(batch);
            kept = 0;
        }
    }
    batch->count = kept;
    return start + count * WORD;
}

bool edges_scan_range(struct heap *heap, uint64_t base, uint64_t start, uint64_t end,
                      bool is_anonymous)
{
    struct batch batch;
    batch_init(&batch, heap);
    bool is_object = heap_find(heap, base) != NO_NODE;
    for (uint64_t touched_end = start = roundup(start, WORD); start < end;) {
        if (!(is_object ? heap_may_go_on : heap_may_finish)(heap, "following pointers", 0, 0))
            return false;
        if (start >= touched_end)
            touched_end = is_anonymous ? heap_reader_touched(heap->reader, &start, end) : end;
        if (start < touched_end)
            start = scan_some(&batch, heap_reader_words(heap->reader, start, touched_end), base,
                              start, touched_end);
        flush(&batch);
    }
    return true;
}

static uint32_t add_type(struct heap *heap, const char *name, uint64_t vtable)
{
    heap->vtables = alloc_grow(heap->vtables, &heap->vtable_capacity, heap->vtable_count + 1,
                               sizeof *heap->vtables);
    heap->vtables[heap->vtable_count++] = vtable;
    heap->types =
        alloc_grow(heap->types, &heap->type_capacity, heap->type_count + 1, sizeof *heap->types);
    heap->types[heap->type_count] = name;
    return (uint32_t)heap->type_count++;
}

/* `known` holds each type's number plus one. */
static uint32_t type_of(struct heap *heap, uint64_t first_word, struct address_table *known)
{
    struct process *process = heap->inspection->process;
    if (first_word < CACHE_PAGE_SIZE || first_word % WORD || heap_segment_at(heap, first_word))
        return 0;
    uintptr_t found = (uintptr_t)address_table_get(known, first_word);
    if (found)
        return (uint32_t)found - 1;
    const struct mapping *mapping = memory_map_find(&process->map, first_word);
    if (!mapping || !mapping->inode || mapping->shared || known->count == VTABLES_MAX)
        return 0;
    const char *name = rtti_class_name(process->memory, first_word, &heap->arena);
    uint32_t type = name ? add_type(heap, name, first_word) : 0;
    address_table_put(known, first_word, (void *)((uintptr_t)type + 1));
    return type;
}

static bool scan_object(struct batch *batch, struct heap_object *object, uint64_t limit,
                        struct address_table *known)
{
    struct heap *heap = batch->heap;
    uint64_t start = object->address, end = start + (uint64_t)object->words * WORD;
    struct words words = heap_reader_words(heap->reader, start, limit);
    object->type = type_of(heap, *words.at, known);
    if (end - start > LARGE_OBJECT) {
        flush(batch);
        return edges_scan_range(heap, start, start, end, true);
    }
    for (uint64_t at = start; (at = scan_some(batch, words, start, at, end)) < end;)
        words = heap_reader_words(heap->reader, at, limit);
    return true;
}

void edges_scan_objects(struct heap *heap)
{
    CLEANUP(address_table_deinit) struct address_table known = {0};
    add_type(heap, NULL, 0);
    heap->first_edge = alloc_grow(heap->first_edge, &heap->first_edge_capacity,
                                  heap->object_count + ROOTS_EXPECTED, sizeof *heap->first_edge);
    struct batch batch;
    batch_init(&batch, heap);
    bool goes_on = !heap->was_cut_short;
    uint64_t checked = heap_reader_total(heap->reader);
    for (size_t segment = 0; segment < heap->segment_count; segment++) {
        const struct heap_segment *at = &heap->segments[segment];
        for (uint32_t i = at->first_object; i < at->end_object; i++) {
            heap->first_edge[i] = (uint32_t)batch.count;
            batch.end_object = i + 1;
            heap->objects[i].type = 0;
            goes_on = goes_on && scan_object(&batch, &heap->objects[i], at->end, &known);
            if (goes_on && heap_reader_total(heap->reader) - checked >= WORDS_PER_CHECK) {
                goes_on = heap_may_go_on(heap, "following pointers", i, heap->object_count);
                checked = heap_reader_total(heap->reader);
            }
        }
    }
    flush(&batch);
}
