#include "backtracer/inspect/heap/ranking.h"

#include "backtracer/inspect/heap/sites/sites.h"

enum {
    CHAIN_SEARCH = 8,
    PREFETCH_DISTANCE = 16,
    NOTABLE_SHARE = 16,       /* one part in so many */
    NEGLIGIBLE_SHARE = 65536, /* or millions of like items would each be held against the ranking */
};

/* By type; or with none, by site if that is known, and else by size. */
static bool are_alike(const struct analysis *analysis, uint32_t one, uint32_t other)
{
    const struct heap *heap = analysis->heap;
    if (one >= heap->object_count || other >= heap->object_count)
        return false;
    const struct heap_object *first = &heap->objects[one], *second = &heap->objects[other];
    if (first->type || second->type)
        return first->type == second->type;
    if (heap_has_sites(heap) && heap_site_of(heap, one) == heap_site_of(heap, other))
        return true;
    uint32_t field = field_index_number(&analysis->fields, one);
    if (field != field_index_number(&analysis->fields, other))
        return false;
    return field || (!heap_has_sites(heap) && first->words == second->words);
}

/* That object's path will name the root. */
static bool is_mostly_one_object(const struct analysis *analysis, uint32_t root)
{
    const struct heap *heap = analysis->heap;
    const struct reach *reach = &analysis->reach;
    uint64_t all = reach->retained_bytes[root];
    for (uint32_t i = heap->first_edge[root]; i < heap->first_edge[root + 1]; i++) {
        uint32_t to = heap->edges[i].to;
        if (reach->dominator[to] == root && reach->retained_bytes[to] >= all - all / NOTABLE_SHARE)
            return true;
    }
    return false;
}

/* An array stands for its container, and so does a first node that keeps much of it alive. */
static bool is_minor_container_node(const struct analysis *analysis, uint32_t object)
{
    const struct heap *heap = analysis->heap;
    const struct reach *reach = &analysis->reach;
    unsigned role = field_index_role(&analysis->fields, object);
    if (role != (ROLE_LINKS_ON | ROLE_IS_NAMED))
        return role == ROLE_LINKS_ON;
    uint32_t above = reach->dominator[object];
    if (above == NO_NODE ||
        reach->retained_bytes[object] >= reach->retained_bytes[above] / NOTABLE_SHARE)
        return false;
    uint32_t end = MIN(heap->first_edge[object + 1], heap->first_edge[object] + CHAIN_SEARCH);
    for (uint32_t i = heap->first_edge[object]; i < end; i++) {
        if (heap->edges[i].to != object && are_alike(analysis, object, heap->edges[i].to))
            return true;
    }
    return false;
}

static bool is_inner_link(const struct analysis *analysis, uint32_t object)
{
    const struct heap *heap = analysis->heap;
    const struct reach *reach = &analysis->reach;
    if (is_minor_container_node(analysis, object))
        return true;
    uint32_t above = reach->dominator[object];
    for (int i = 0; i < CHAIN_SEARCH && above < heap->object_count; i++) {
        if (are_alike(analysis, above, object))
            return true;
        above = reach->dominator[above];
    }
    /* With links both ways, the container dominates a link and its neighbour does not. */
    return reach->dominator[object] != NO_NODE && are_alike(analysis, reach->via[object], object);
}

/* Small items of one container, or the same field of two like objects. */
static bool are_duplicates(const struct analysis *analysis, uint32_t one, uint32_t other)
{
    const struct reach *reach = &analysis->reach;
    const uint64_t *bytes = reach->retained_bytes;
    uint32_t above = reach->dominator[one];
    if (above == NO_NODE || !are_alike(analysis, one, other))
        return false;
    if (above == reach->dominator[other])
        return MIN(bytes[one], bytes[other]) < bytes[above] / NOTABLE_SHARE;
    return are_alike(analysis, above, reach->dominator[other]);
}

/* The heaviest of duplicates stands for them all. */
static void offer(const struct analysis *analysis, struct ranking *ranking, struct ranked entry)
{
    struct ranking kept = {0};
    for (const struct ranked *at = ranking->entries; at < ranking->entries + ranking->count; at++) {
        if (!are_duplicates(analysis, entry.node, at->node))
            ranking_offer(&kept, *at);
        else if (at->bytes >= entry.bytes)
            return;
    }
    ranking_offer(&kept, entry);
    *ranking = kept;
}

/* Where all objects are alike, the ranking never fills, and each is held against its holders. */
static PREFETCHER void prefetch_holders(const struct analysis *analysis, uint32_t node,
                                        uint64_t least)
{
    const struct heap *heap = analysis->heap;
    if (node >= heap->object_count || analysis->reach.retained_bytes[node] <= least)
        return;
    uint32_t holders[] = {analysis->reach.dominator[node], analysis->reach.via[node]};
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        if (holders[i] < heap->object_count)
            __builtin_prefetch(&heap->objects[holders[i]]);
    }
}

struct ranking ranking_of_retainers(const struct analysis *analysis, uint64_t heap_bytes)
{
    const struct heap *heap = analysis->heap;
    const struct reach *reach = &analysis->reach;
    struct ranking ranking = {0};
    for (uint32_t node = 0; node < heap_node_count(heap); node++) {
        uint64_t least =
            MAX(ranking.entries[RANKING_SIZE - 1].bytes, heap_bytes / NEGLIGIBLE_SHARE);
        prefetch_holders(analysis, node + PREFETCH_DISTANCE, least);
        uint64_t bytes = reach->retained_bytes[node];
        if (bytes <= least)
            continue;
        if (node < heap->object_count ? !is_inner_link(analysis, node)
                                      : !is_mostly_one_object(analysis, node))
            offer(analysis, &ranking, (struct ranked){bytes, node});
    }
    return ranking;
}
