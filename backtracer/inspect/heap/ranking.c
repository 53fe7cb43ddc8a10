#include "backtracer/inspect/heap/ranking.h"

enum {
    CHAIN_SEARCH = 8,
    NOTABLE_SHARE = 16, /* one part in so many */
};

static bool are_alike(const struct heap *heap, uint32_t one, uint32_t other)
{
    return one < heap->object_count && other < heap->object_count &&
           heap_class_of(heap, one) == heap_class_of(heap, other);
}

/* That object's path will name the root. */
static bool is_mostly_one_object(const struct heap *heap, const struct reach *reach, uint32_t root)
{
    uint64_t all = reach->retained_bytes[root];
    for (uint32_t i = heap->first_edge[root]; i < heap->first_edge[root + 1]; i++) {
        uint32_t to = heap->edges[i].to;
        if (reach->dominator[to] == root && reach->retained_bytes[to] >= all - all / NOTABLE_SHARE)
            return true;
    }
    return false;
}

static bool is_inner_link(const struct heap *heap, const struct reach *reach, uint32_t object)
{
    uint32_t above = reach->dominator[object];
    /* With links both ways, the container dominates a link and its neighbour does not. */
    if (above != NO_NODE && are_alike(heap, reach->via[object], object))
        return true;
    for (int i = 0; i < CHAIN_SEARCH && above < heap->object_count; i++) {
        if (are_alike(heap, above, object))
            return true;
        above = reach->dominator[above];
    }
    return false;
}

/* Small items of one container, or the same field of two like objects. */
static bool are_duplicates(const struct heap *heap, const struct reach *reach, uint32_t one,
                           uint32_t other)
{
    const uint64_t *bytes = reach->retained_bytes;
    uint32_t above = reach->dominator[one];
    if (above == NO_NODE || !are_alike(heap, one, other))
        return false;
    if (above == reach->dominator[other])
        return MIN(bytes[one], bytes[other]) < bytes[above] / NOTABLE_SHARE;
    return are_alike(heap, above, reach->dominator[other]);
}

/* The heaviest of duplicates stands for them all. */
static void offer(const struct heap *heap, const struct reach *reach, struct ranking *ranking,
                  struct ranked entry)
{
    struct ranking kept = {0};
    for (const struct ranked *at = ranking->entries; at < ranking->entries + ranking->count; at++) {
        if (!are_duplicates(heap, reach, entry.node, at->node))
            ranking_offer(&kept, *at);
        else if (at->bytes >= entry.bytes)
            return;
    }
    ranking_offer(&kept, entry);
    *ranking = kept;
}

struct ranking ranking_of_retainers(const struct heap *heap, const struct reach *reach)
{
    struct ranking ranking = {0};
    for (uint32_t node = 0; node < heap_node_count(heap); node++) {
        uint64_t bytes = reach->retained_bytes[node];
        if (bytes <= ranking.entries[RANKING_SIZE - 1].bytes)
            continue;
        if (node < heap->object_count ? !is_inner_link(heap, reach, node)
                                      : !is_mostly_one_object(heap, reach, node))
            offer(heap, reach, &ranking, (struct ranked){bytes, node});
    }
    return ranking;
}
