#include "backtracer/inspect/heap/edges.h"

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/graph/reader.h"
#include "backtracer/target/memory/rtti.h"

enum {
    WORD = sizeof(uint64_t),
    LOOK_AHEAD = 32, /* words */
    OBJECTS_IN_CACHE = 1 << 20,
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

void edges_consider(struct heap *heap, uint64_t value, uint64_t word)
{
    if (!heap->segment_count || value < heap->segments[0].start ||
        value >= heap->segments[heap->segment_count - 1].end)
        return;
    uint32_t to = heap_find(heap, value);
    if (to == NO_NODE)
        return;
    if (heap->edge_count == heap->edge_capacity)
        heap->edges = alloc_grow(heap->edges, &heap->edge_capacity, heap->edge_count + 1,
                                 sizeof *heap->edges);
    heap->edges[heap->edge_count++] = (struct heap_edge){to, (uint32_t)MIN(word, UINT32_MAX)};
}

/* Returns where it got to, which is `end` or the end of what was read at once. */
static uint64_t scan_some(struct heap *heap, uint64_t base, uint64_t start, uint64_t end,
                          uint64_t limit)
{
    struct words words = heap_reader_words(heap->reader, start, limit);
    size_t count = MIN(words.count, howmany(end - start, WORD));
    for (size_t i = 0; i < count; i++) {
        if (heap->object_count > OBJECTS_IN_CACHE && i + 2 * (size_t)LOOK_AHEAD < words.count)
            heap_prefetch(heap, words.at[i + LOOK_AHEAD], words.at[i + 2 * (size_t)LOOK_AHEAD]);
        edges_consider(heap, words.at[i], (start - base) / WORD + i);
    }
    return start + count * WORD;
}

bool edges_scan_range(struct heap *heap, uint64_t base, uint64_t start, uint64_t end,
                      bool is_anonymous)
{
    for (uint64_t touched_end = start = roundup(start, WORD); start < end;) {
        if (!heap_may_go_on(heap, "following pointers", 0, 0))
            return false;
        if (start >= touched_end)
            touched_end = is_anonymous ? heap_reader_touched(heap->reader, &start, end) : end;
        if (start < touched_end)
            start = scan_some(heap, base, start, touched_end, touched_end);
    }
    return true;
}

static uint32_t add_type(struct heap *heap, const char *name)
{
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
    uint32_t type = name ? add_type(heap, name) : 0;
    address_table_put(known, first_word, (void *)((uintptr_t)type + 1));
    return type;
}

static bool scan_object(struct heap *heap, struct heap_object *object, uint64_t limit,
                        struct address_table *known)
{
    uint64_t end = object->address + (uint64_t)object->words * WORD;
    object->type =
        type_of(heap, *heap_reader_words(heap->reader, object->address, limit).at, known);
    if (end - object->address > LARGE_OBJECT)
        return edges_scan_range(heap, object->address, object->address, end, true);
    for (uint64_t at = object->address; at < end;)
        at = scan_some(heap, object->address, at, end, limit);
    return true;
}

void edges_scan_objects(struct heap *heap)
{
    CLEANUP(address_table_deinit) struct address_table known = {0};
    add_type(heap, NULL);
    bool goes_on = true;
    size_t unchecked_words = 0;
    for (size_t segment = 0; segment < heap->segment_count; segment++) {
        const struct heap_segment *at = &heap->segments[segment];
        for (uint32_t i = at->first_object; i < at->end_object; i++) {
            edges_begin_node(heap, i);
            heap->objects[i].type = 0;
            goes_on = goes_on && scan_object(heap, &heap->objects[i], at->end, &known);
            unchecked_words += heap->objects[i].words;
            if (goes_on && unchecked_words > WORDS_PER_CHECK) {
                goes_on = heap_may_go_on(heap, "following pointers", i, heap->object_count);
                unchecked_words = 0;
            }
        }
    }
}
