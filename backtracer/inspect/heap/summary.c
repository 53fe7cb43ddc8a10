/* Reduces the graph to what a person wants of it: totals, retainers, leaks and damage. */
#include "backtracer/inspect/heap/heap.h"

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/analysis.h"
#include "backtracer/inspect/heap/leaks.h"
#include "backtracer/inspect/heap/ranking.h"
#include "backtracer/inspect/heap/sites/sites.h"

enum {
    LISTED_FRAMES = 8, /* of the stack of an object in a list */
    SHARED_FACTOR = 2, /* times the biggest retainer */
};

/* The leaks of one kind: single objects, or cycles. */
struct leak_tally {
    int64_t count;
    struct ranking ranking;
    struct site_leaks {
        struct ranked biggest;
        struct heap_leak_group all;
    } * by_site; /* if there are sites */
};

struct leak_tallies {
    const struct analysis *analysis;
    uint32_t *const *components;
    struct leak_tally lost, cycles;
};

static struct heap_retainer retainer_of(const struct analysis *analysis, uint32_t node,
                                        size_t frames)
{
    return (struct heap_retainer){
        paths_node(analysis, node, frames), analysis->reach.retained_objects[node],
        (int64_t)analysis->reach.retained_bytes[node], paths_from_root(analysis, node)};
}

static struct heap_retainers room_for_ranking(const struct analysis *analysis,
                                              const struct ranking *ranking)
{
    return (struct heap_retainers){
        arena_alloc(analysis->arena, ranking->count * sizeof(struct heap_retainer)),
        ranking->count};
}

static struct heap_retainers biggest_retainers(const struct analysis *analysis, uint64_t heap_bytes)
{
    struct ranking ranking = ranking_of_retainers(analysis, heap_bytes);
    struct heap_retainers retainers = room_for_ranking(analysis, &ranking);
    uint32_t nodes[RANKING_SIZE] = {0};
    for (size_t i = 0; i < ranking.count; i++) {
        nodes[i] = ranking.entries[i].node;
        retainers.all[i] = retainer_of(analysis, nodes[i], LISTED_FRAMES);
    }
    totals_of_retainers(analysis, nodes, retainers);
    return retainers;
}

static void count_leak(void *argument, const struct leak *leak)
{
    struct leak_tallies *tallies = argument;
    struct leak_tally *tally = leak->is_cycle ? &tallies->cycles : &tallies->lost;
    struct ranked entry = {leak->bytes, leak->first, leak->objects, leak->members};
    tally->count++;
    if (!tally->by_site) {
        ranking_offer(&tally->ranking, entry);
        return;
    }
    if (leak->members > 1)
        entry.node = paths_cycle_start(tallies->analysis, leak->first, *tallies->components);
    struct site_leaks *site = &tally->by_site[heap_site_of(tallies->analysis->heap, entry.node)];
    if (!site->all.count++ || entry.bytes > site->biggest.bytes)
        site->biggest = entry;
    site->all.objects += leak->objects;
    site->all.bytes += (int64_t)leak->bytes;
}

static struct heap_retainer leak_of(const struct analysis *analysis, const struct ranked *leak,
                                    const uint32_t *components)
{
    bool is_ring = leak->members > 1;
    uint32_t start = is_ring ? paths_cycle_start(analysis, leak->node, components) : leak->node;
    struct heap_retainer made = {paths_node(analysis, start, LISTED_FRAMES), leak->objects,
                                 (int64_t)leak->bytes};
    if (is_ring) {
        made.cycle_members = leak->members;
        made.cycle = paths_around(analysis, start, components);
    }
    return made;
}

static struct heap_retainers biggest_leaks(const struct analysis *analysis,
                                           struct leak_tally *tally, const uint32_t *components)
{
    for (uint32_t i = 0; tally->by_site && i < analysis->heap->sites->count; i++) {
        const struct heap_leak_group *all = &tally->by_site[i].all;
        if (all->count)
            ranking_offer(&tally->ranking, (struct ranked){(uint64_t)all->bytes, .group = i});
    }
    struct heap_retainers leaks = room_for_ranking(analysis, &tally->ranking);
    for (size_t i = 0; i < leaks.count; i++) {
        const struct ranked *entry = &tally->ranking.entries[i];
        const struct site_leaks *site = tally->by_site ? &tally->by_site[entry->group] : NULL;
        leaks.all[i] = leak_of(analysis, site ? &site->biggest : entry, components);
        if (site) {
            leaks.all[i].same_site = arena_alloc(analysis->arena, sizeof site->all);
            *leaks.all[i].same_site = site->all;
        }
    }
    return leaks;
}

static struct heap_unreachable *find_unreachable(const struct analysis *analysis)
{
    const struct heap *heap = analysis->heap;
    AUTO_FREE uint32_t *components = NULL;
    struct leak_tallies tallies = {analysis, &components};
    AUTO_FREE struct site_leaks *by_site = NULL;
    if (heap_has_sites(heap)) {
        by_site = alloc_zeroed(2 * heap->sites->count, sizeof *by_site);
        tallies.lost.by_site = by_site;
        tallies.cycles.by_site = by_site + heap->sites->count;
    }
    if (!leaks_visit(heap, &analysis->reach, &components, count_leak, &tallies))
        return NULL;
    struct heap_unreachable *found = arena_alloc(analysis->arena, sizeof *found);
    found->totals = totals_of_unreachable(analysis);
    found->lost_count = tallies.lost.count;
    found->cycle_count = tallies.cycles.count;
    found->lost = biggest_leaks(analysis, &tallies.lost, components);
    found->cycles = biggest_leaks(analysis, &tallies.cycles, components);
    return found;
}

static struct heap_holders *holders_of(const struct analysis *analysis, uint32_t asked)
{
    struct heap_holders *holders = arena_alloc(analysis->arena, sizeof *holders);
    holders->object = retainer_of(analysis, asked, SIZE_MAX);
    if (analysis->reach.dominator[asked] != NO_NODE) {
        holders->dominator = arena_alloc(analysis->arena, sizeof *holders->dominator);
        *holders->dominator = paths_node(analysis, analysis->reach.dominator[asked], 1);
    }
    holders->pointers = paths_into(analysis, asked, &holders->pointer_count);
    return holders;
}

/* One stray pointer into a tree whose nodes know their parents leaves it with no retainer. */
static void find_shared(const struct analysis *analysis, struct heap_summary *summary)
{
    int64_t least = summary->retainers.count ? SHARED_FACTOR * summary->retainers.all->bytes : 0;
    if (summary->totals.bytes - summary->unreachable->totals.bytes > least &&
        !heap_analysis_is_late(analysis->heap))
        summary->shared = census_find_shared(analysis, summary->census, least);
}

void heap_summarise(const struct heap *heap, uint32_t asked, struct report *report)
{
    struct analysis analysis = {heap, &report->arena};
    reach_init(&analysis.reach, heap);
    field_index_init(&analysis.fields, heap, &analysis.reach);
    struct heap_summary *summary = arena_alloc(&report->arena, sizeof *summary);
    *summary = (struct heap_summary){
        .allocator = arena_string(&report->arena, heap->allocator),
        .arenas = (int64_t)heap->arena_count,
        .free_bytes = (int64_t)heap->free_bytes,
        .pointers = (int64_t)heap->edge_count,
        .totals = totals_of_all(&analysis),
        .corruption = heap->corruption,
        .residence = heap->residence,
        .holders = asked != NO_NODE ? holders_of(&analysis, asked) : NULL,
    };
    summary->retainers = biggest_retainers(&analysis, (uint64_t)summary->totals.bytes);
    summary->dangling.all =
        arena_alloc(&report->arena, heap->watch_count * sizeof(struct heap_dangling));
    for (size_t i = 0; i < heap->watch_count; i++) {
        if (heap->watches[i].freed.register_name)
            summary->dangling.all[summary->dangling.count++] = heap->watches[i].freed;
    }
    if (!heap->is_partial && !analysis.reach.was_cut_short)
        summary->unreachable = find_unreachable(&analysis);
    summary->is_partial = !summary->unreachable;
    if (heap->wants_census && (!heap->is_partial || heap->was_only_moving) &&
        !analysis.reach.was_cut_short)
        summary->census = census_take(&analysis);
    if (!summary->is_partial && !summary->holders)
        find_shared(&analysis, summary);
    field_index_deinit(&analysis.fields);
    reach_deinit(&analysis.reach);
    report->heap_summary = summary;
}
