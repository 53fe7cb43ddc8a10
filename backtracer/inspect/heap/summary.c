/* Reduces the graph to what a person wants of it: totals, retainers, leaks and damage. */
#include "backtracer/inspect/heap/heap.h"

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/leaks.h"
#include "backtracer/inspect/heap/ranking.h"
#include "backtracer/inspect/heap/roots.h"

enum {
    WORD = sizeof(uint64_t),
    PATH_END_STEPS = 6, /* kept at each end of a long path */
    LISTED_MAX = 16,    /* of an object's holders, or a cycle's pointers */
};

struct analysis {
    const struct heap *heap;
    struct arena *arena; /* the report's, which outlives the heap's */
    struct reach reach;
    struct ranking lost, cycles;
    struct heap_unreachable *unreachable;
};

static struct heap_node node_of(const struct analysis *analysis, uint32_t node)
{
    const struct heap *heap = analysis->heap;
    if (node >= heap->object_count) {
        AUTO_BUFFER struct buffer name = {0};
        roots_add_name(&name, &heap->roots[node - heap->object_count]);
        return (struct heap_node){.root = arena_string(analysis->arena, buffer_text(&name))};
    }
    return (struct heap_node){
        .address = heap->objects[node].address,
        .size = (int64_t)heap_size_of(heap, node),
        .type = arena_string(analysis->arena, heap->types[heap->objects[node].type]),
    };
}

static struct heap_pointer pointer_of(const struct analysis *analysis, uint32_t from, uint32_t edge)
{
    const struct heap *heap = analysis->heap;
    return (struct heap_pointer){.from = node_of(analysis, from),
                                 .offset = (int64_t)heap->edges[edge].word * WORD,
                                 .to = heap->objects[heap->edges[edge].to].address};
}

static struct heap_pointers room_for_pointers(const struct analysis *analysis, size_t count)
{
    return (struct heap_pointers){
        arena_alloc(analysis->arena, count * sizeof(struct heap_pointer))};
}

static struct heap_totals totals_of(const struct analysis *analysis, bool only_unreachable)
{
    const struct heap *heap = analysis->heap;
    CLEANUP(address_table_deinit) struct address_table by_class = {0};
    AUTO_FREE struct ranked *classes = NULL;
    size_t count = 0;
    size_t capacity = 0;
    for (uint32_t node = 0; node < heap->object_count; node++) {
        if (only_unreachable && analysis->reach.via[node] != NO_NODE)
            continue;
        uintptr_t number = (uintptr_t)address_table_get(&by_class, heap_class_of(heap, node));
        if (!number) {
            classes = alloc_grow(classes, &capacity, count + 1, sizeof *classes);
            classes[count] = (struct ranked){.node = node};
            address_table_put(&by_class, heap_class_of(heap, node), (void *)(number = ++count));
        }
        classes[number - 1].objects++;
        classes[number - 1].bytes += heap_size_of(heap, node);
    }
    struct heap_totals totals = {0};
    struct ranking ranking = {0};
    for (size_t i = 0; i < count; i++) {
        ranking_offer(&ranking, classes[i]);
        totals.objects += classes[i].objects;
        totals.bytes += (int64_t)classes[i].bytes;
    }
    totals.classes.all = arena_alloc(analysis->arena, ranking.count * sizeof(struct heap_class));
    for (const struct ranked *at = ranking.entries; at < ranking.entries + ranking.count; at++) {
        struct heap_node example = node_of(analysis, at->node);
        totals.classes.all[totals.classes.count++] = (struct heap_class){
            example.type, example.type ? 0 : example.size, at->objects, (int64_t)at->bytes};
    }
    return totals;
}

static struct heap_pointers path_to(const struct analysis *analysis, uint32_t node)
{
    const uint32_t *via = analysis->reach.via;
    size_t length = 0;
    for (uint32_t at = node; via[at] != NO_NODE && via[at] != at; at = via[at])
        length++;
    size_t omitted = length > 2 * PATH_END_STEPS + 1 ? length - 2 * PATH_END_STEPS : 0;
    size_t left = MIN(length, 2 * PATH_END_STEPS + 1);
    struct heap_pointers path = room_for_pointers(analysis, left);
    path.count = left;
    for (uint32_t at = node, step = 0; step < length; at = via[at], step++) {
        if (omitted && step == PATH_END_STEPS)
            path.all[--left].omitted = (int64_t)omitted;
        if (step >= PATH_END_STEPS && step < PATH_END_STEPS + omitted)
            continue;
        uint32_t edge = analysis->heap->first_edge[via[at]];
        while (analysis->heap->edges[edge].to != at)
            edge++;
        path.all[--left] = pointer_of(analysis, via[at], edge);
    }
    return path;
}

static struct heap_retainer retainer_of(const struct analysis *analysis, uint32_t node)
{
    return (struct heap_retainer){node_of(analysis, node), analysis->reach.retained_objects[node],
                                  (int64_t)analysis->reach.retained_bytes[node],
                                  path_to(analysis, node)};
}

static struct heap_retainers room_for_ranking(const struct analysis *analysis,
                                              const struct ranking *ranking)
{
    return (struct heap_retainers){
        arena_alloc(analysis->arena, ranking->count * sizeof(struct heap_retainer)),
        ranking->count};
}

static struct heap_retainers biggest_retainers(const struct analysis *analysis)
{
    struct ranking ranking = ranking_of_retainers(analysis->heap, &analysis->reach);
    struct heap_retainers retainers = room_for_ranking(analysis, &ranking);
    for (size_t i = 0; i < ranking.count; i++)
        retainers.all[i] = retainer_of(analysis, ranking.entries[i].node);
    return retainers;
}

static void rank_leak(void *argument, const struct leak *leak)
{
    struct analysis *analysis = argument;
    struct heap_unreachable *unreachable = analysis->unreachable;
    *(leak->is_cycle ? &unreachable->cycle_count : &unreachable->lost_count) += 1;
    ranking_offer(leak->is_cycle ? &analysis->cycles : &analysis->lost,
                  (struct ranked){leak->bytes, leak->first, leak->objects, leak->members});
}

/* The pointers among a cycle's members, from those nearest to the first. */
static struct heap_pointers cycle_from(const struct analysis *analysis, uint32_t first,
                                       const uint32_t *components)
{
    const struct heap *heap = analysis->heap;
    struct heap_pointers cycle = room_for_pointers(analysis, LISTED_MAX);
    uint32_t members[LISTED_MAX + 1] = {first};
    size_t member_count = 1;
    for (size_t m = 0; m < member_count; m++) {
        for (uint32_t i = heap->first_edge[members[m]];
             i < heap->first_edge[members[m] + 1] && cycle.count < LISTED_MAX; i++) {
            uint32_t to = heap->edges[i].to;
            if (components[to] != components[first] || to == members[m])
                continue;
            cycle.all[cycle.count++] = pointer_of(analysis, members[m], i);
            size_t seen = 0;
            while (seen < member_count && members[seen] != to)
                seen++;
            if (seen == member_count)
                members[member_count++] = to;
        }
    }
    return cycle;
}

static struct heap_retainers leaks_of(const struct analysis *analysis,
                                      const struct ranking *ranking, const uint32_t *components)
{
    struct heap_retainers leaks = room_for_ranking(analysis, ranking);
    for (size_t i = 0; i < ranking->count; i++) {
        const struct ranked *leak = &ranking->entries[i];
        leaks.all[i] = (struct heap_retainer){node_of(analysis, leak->node), leak->objects,
                                              (int64_t)leak->bytes};
        if (leak->members > 1) {
            leaks.all[i].cycle_members = leak->members;
            leaks.all[i].cycle = cycle_from(analysis, leak->node, components);
        }
    }
    return leaks;
}

static struct heap_unreachable *find_unreachable(struct analysis *analysis)
{
    struct heap_unreachable *found = arena_alloc(analysis->arena, sizeof *found);
    analysis->unreachable = found;
    AUTO_FREE uint32_t *components = NULL;
    leaks_visit(analysis->heap, &analysis->reach, &components, rank_leak, analysis);
    found->totals = totals_of(analysis, true);
    found->lost = leaks_of(analysis, &analysis->lost, components);
    found->cycles = leaks_of(analysis, &analysis->cycles, components);
    return found;
}

static struct heap_holders *holders_of(const struct analysis *analysis, uint32_t asked)
{
    const struct heap *heap = analysis->heap;
    struct heap_holders *holders = arena_alloc(analysis->arena, sizeof *holders);
    holders->object = retainer_of(analysis, asked);
    if (analysis->reach.dominator[asked] != NO_NODE) {
        holders->dominator = arena_alloc(analysis->arena, sizeof *holders->dominator);
        *holders->dominator = node_of(analysis, analysis->reach.dominator[asked]);
    }
    holders->pointers = room_for_pointers(analysis, LISTED_MAX);
    /* Backwards, so that the roots come first. */
    for (uint32_t from = (uint32_t)heap_node_count(heap); from-- > 0;) {
        for (uint32_t i = heap->first_edge[from]; i < heap->first_edge[from + 1]; i++) {
            if (heap->edges[i].to == asked && from != asked &&
                holders->pointer_count++ < LISTED_MAX)
                holders->pointers.all[holders->pointers.count++] = pointer_of(analysis, from, i);
        }
    }
    return holders;
}

void heap_summarise(const struct heap *heap, uint32_t asked, struct report *report)
{
    struct analysis analysis = {heap, &report->arena};
    reach_init(&analysis.reach, heap);
    struct heap_summary *summary = arena_alloc(&report->arena, sizeof *summary);
    *summary = (struct heap_summary){
        .allocator = arena_string(&report->arena, heap->allocator),
        .is_partial = heap->is_partial,
        .arenas = (int64_t)heap->arena_count,
        .free_bytes = (int64_t)heap->free_bytes,
        .pointers = (int64_t)heap->edge_count,
        .totals = totals_of(&analysis, false),
        .corruption = heap->corruption,
        .retainers = biggest_retainers(&analysis),
        .holders = asked != NO_NODE ? holders_of(&analysis, asked) : NULL,
    };
    summary->dangling.all =
        arena_alloc(&report->arena, heap->watch_count * sizeof(struct heap_dangling));
    for (size_t i = 0; i < heap->watch_count; i++) {
        if (heap->watches[i].freed.register_name)
            summary->dangling.all[summary->dangling.count++] = heap->watches[i].freed;
    }
    if (!heap->is_partial)
        summary->unreachable = find_unreachable(&analysis);
    reach_deinit(&analysis.reach);
    report->heap_summary = summary;
}
