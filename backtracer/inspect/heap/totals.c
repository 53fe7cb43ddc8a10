/* Adds the objects up by class and by site. There may be millions, so the sums are dense arrays. */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/analysis.h"
#include "backtracer/inspect/heap/ranking.h"
#include "backtracer/inspect/heap/recorded/sizes.h"
#include "backtracer/inspect/heap/sites/sites.h"

enum {
    DENSE_SIZES = 16384, /* larger objects are few */
    RETAINER_SITES = 3,
    PREFETCH_DISTANCE = 16,
    CALLERS_LISTED = 4,
    NO_RETAINER = RANKING_SIZE + 1,
};

struct class_sum {
    struct ranked sum; /* its node is the first */
    uint64_t size;     /* 0 once they differ */
};

/* The types, then the small sizes, and then the other classes as they turn up. */
struct class_sums {
    struct class_sum *all;
    size_t count, capacity;
    struct address_table others; /* places, by a size or by a field and a type */
};

static void class_sums_deinit(struct class_sums *sums)
{
    free(sums->all);
    address_table_deinit(&sums->others);
}

static size_t place_of_other(struct class_sums *sums, uint64_t key)
{
    uintptr_t place = (uintptr_t)address_table_get(&sums->others, key);
    if (!place) {
        sums->all = alloc_grow(sums->all, &sums->capacity, sums->count + 1, sizeof *sums->all);
        sums->all[place = sums->count++] = (struct class_sum){0};
        address_table_put(&sums->others, key, (void *)place);
    }
    return place;
}

static void add_to_class(struct class_sums *sums, const struct analysis *analysis, uint32_t object)
{
    const struct heap *heap = analysis->heap;
    uint64_t size = heap_bytes_of(heap, object);
    uint32_t type = heap->objects[object].type;
    uint64_t field = field_index_describing(&analysis->fields, object, type);
    /* No size has the top bit. */
    size_t place = field                ? place_of_other(sums, ~(field << 32 | type))
                   : type               ? type
                   : size < DENSE_SIZES ? heap->type_count + size
                                        : place_of_other(sums, size);
    struct class_sum *class = &sums->all[place];
    if (!class->sum.objects++) {
        class->sum.node = object;
        class->size = size;
    } else if (class->size != size) {
        class->size = 0;
    }
    class->sum.bytes += size;
}

static struct heap_class class_of(const struct analysis *analysis, const struct ranked *sum,
                                  uint64_t size)
{
    const struct heap *heap = analysis->heap;
    uint32_t type = heap->objects[sum->node].type;
    uint32_t field = field_index_describing(&analysis->fields, sum->node, type);
    return (struct heap_class){arena_string(analysis->arena, heap->types[type]),
                               arena_string(analysis->arena, analysis->fields.names[field]),
                               type ? 0 : (int64_t)size, sum->objects, (int64_t)sum->bytes};
}

static struct class_sums sum_classes(const struct analysis *analysis, bool only_unreachable)
{
    const struct heap *heap = analysis->heap;
    size_t dense = heap->type_count + DENSE_SIZES;
    struct class_sums sums = {alloc_zeroed(dense, sizeof *sums.all), dense, dense};
    for (uint32_t object = 0; object < heap->object_count; object++) {
        if (!only_unreachable || analysis->reach.via[object] == NO_NODE)
            add_to_class(&sums, analysis, object);
    }
    return sums;
}

struct heap_class *totals_list_classes(const struct analysis *analysis, size_t *count)
{
    CLEANUP(class_sums_deinit) struct class_sums sums = sum_classes(analysis, false);
    struct heap_class *classes = alloc_zeroed(sums.count, sizeof *classes);
    *count = 0;
    for (const struct class_sum *at = sums.all; at < sums.all + sums.count; at++) {
        if (at->sum.objects)
            classes[(*count)++] = class_of(analysis, &at->sum, at->size);
    }
    return classes;
}

static struct heap_totals add_up_classes(const struct analysis *analysis, bool only_unreachable)
{
    CLEANUP(class_sums_deinit) struct class_sums sums = sum_classes(analysis, only_unreachable);
    struct heap_totals totals = {0};
    struct ranking ranking = {0};
    for (size_t i = 0; i < sums.count; i++) {
        struct ranked sum = sums.all[i].sum;
        sum.group = (uint32_t)i;
        if (sum.objects)
            ranking_offer(&ranking, sum);
        totals.objects += sum.objects;
        totals.bytes += (int64_t)sum.bytes;
    }
    totals.classes.all = arena_alloc(analysis->arena, ranking.count * sizeof(struct heap_class));
    for (const struct ranked *at = ranking.entries; at < ranking.entries + ranking.count; at++)
        totals.classes.all[totals.classes.count++] =
            class_of(analysis, at, sums.all[at->group].size);
    return totals;
}

/* By site. */
struct site_sum {
    uint64_t bytes;
    uint32_t objects;
};

static void add_to_site(struct site_sum *sums, const struct heap *heap, uint32_t object)
{
    struct site_sum *sum = &sums[heap_site_of(heap, object)];
    sum->objects++;
    sum->bytes += recorded_size_of(heap, object);
}

/* With `by_stack`, they get their callers. */
static struct heap_site_list biggest_sites(const struct analysis *analysis,
                                           const struct site_sum *sums, size_t most,
                                           const struct stack_total *by_stack)
{
    const struct heap_sites *sites = analysis->heap->sites;
    struct ranking ranking = {0};
    for (uint32_t i = 0; i < sites->count; i++) {
        if (sums[i].objects)
            ranking_offer(&ranking,
                          (struct ranked){sums[i].bytes, .objects = sums[i].objects, .group = i});
    }
    struct heap_site_list list = {.count = MIN(ranking.count, most)};
    list.all = arena_alloc(analysis->arena, list.count * sizeof *list.all);
    for (size_t i = 0; i < list.count; i++) {
        list.all[i] = sites->all[ranking.entries[i].group];
        list.all[i].objects = ranking.entries[i].objects;
        list.all[i].bytes = (int64_t)ranking.entries[i].bytes;
        if (by_stack)
            list.all[i].callers = heap_sites_callers(analysis->heap, ranking.entries[i].group,
                                                     by_stack, CALLERS_LISTED);
    }
    return list;
}

static void add_up_sites(const struct analysis *analysis, const struct stack_total *by_stack,
                         struct heap_totals *totals)
{
    const struct heap *heap = analysis->heap;
    AUTO_FREE struct site_sum *sums = alloc_zeroed(heap->sites->count, sizeof *sums);
    for (size_t number = 0; number < heap->recorded->stack_count; number++) {
        if (!by_stack[number].objects)
            continue;
        struct site_sum *sum = &sums[heap->sites->site_numbers[number]];
        totals->site_count += !sum->objects;
        sum->objects += by_stack[number].objects;
        sum->bytes += by_stack[number].bytes;
    }
    totals->sites = biggest_sites(analysis, sums, RANKING_SIZE, by_stack);
}

struct heap_totals totals_of_all(const struct analysis *analysis)
{
    struct heap_totals totals = add_up_classes(analysis, false);
    if (heap_has_sites(analysis->heap))
        add_up_sites(analysis, analysis->heap->sites->stack_totals, &totals);
    return totals;
}

struct heap_totals totals_of_unreachable(const struct analysis *analysis)
{
    const struct heap *heap = analysis->heap;
    struct heap_totals totals = add_up_classes(analysis, true);
    if (!heap_has_sites(heap))
        return totals;
    AUTO_FREE struct stack_total *by_stack =
        alloc_zeroed(heap->recorded->stack_count, sizeof *by_stack);
    for (uint32_t object = 0; totals.objects && object < heap->object_count; object++) {
        if (analysis->reach.via[object] != NO_NODE)
            continue;
        by_stack[recorded_stack_of(heap, object)].objects++;
        by_stack[recorded_stack_of(heap, object)].bytes += recorded_size_of(heap, object);
    }
    add_up_sites(analysis, by_stack, &totals);
    return totals;
}

/* `nearest` is by node: 0 until known, and then one more than the retainer's place. */
static uint8_t nearest_retainer(const struct reach *reach, uint8_t *nearest, uint32_t node)
{
    uint32_t known = node;
    while (known != NO_NODE && !nearest[known])
        known = reach->dominator[known];
    uint8_t found = known == NO_NODE ? NO_RETAINER : nearest[known];
    for (; node != known; node = reach->dominator[node])
        nearest[node] = found;
    return found;
}

void totals_of_retainers(const struct analysis *analysis, const uint32_t *nodes,
                         struct heap_retainers retainers)
{
    const struct heap *heap = analysis->heap;
    const struct reach *reach = &analysis->reach;
    if (!heap_has_sites(heap) || !retainers.count)
        return;
    size_t width = heap->sites->count;
    AUTO_FREE uint8_t *nearest = alloc_zeroed(heap_node_count(heap), 1);
    AUTO_FREE struct site_sum *own = alloc_zeroed(retainers.count * width, sizeof *own);
    AUTO_FREE struct site_sum *nested = alloc_zeroed(retainers.count * width, sizeof *nested);
    for (size_t i = 0; i < retainers.count; i++)
        nearest[nodes[i]] = (uint8_t)(i + 1);
    for (uint32_t object = 0; object < heap->object_count; object++) {
        uint32_t soon = reach->dominator[MIN(object + PREFETCH_DISTANCE, heap->object_count - 1)];
        if (soon != NO_NODE) {
            __builtin_prefetch(&nearest[soon]);
            __builtin_prefetch(&reach->dominator[soon]);
        }
        uint8_t found = nearest_retainer(reach, nearest, object);
        if (found != NO_RETAINER)
            add_to_site(own + (found - 1) * width, heap, object);
    }
    for (size_t i = 0; i < retainers.count; i++) {
        for (size_t above = i + 1; above != NO_RETAINER;
             above = nearest_retainer(reach, nearest, reach->dominator[nodes[above - 1]])) {
            for (size_t site = 0; site < width; site++) {
                nested[(above - 1) * width + site].bytes += own[i * width + site].bytes;
                nested[(above - 1) * width + site].objects += own[i * width + site].objects;
            }
        }
    }
    for (size_t i = 0; i < retainers.count; i++)
        retainers.all[i].sites = biggest_sites(analysis, nested + i * width, RETAINER_SITES, NULL);
}
