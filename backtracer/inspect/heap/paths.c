/* The nodes of a summary, and the pointers between them. */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/analysis.h"
#include "backtracer/inspect/heap/recorded/sizes.h"
#include "backtracer/inspect/heap/roots.h"
#include "backtracer/inspect/heap/sites/sites.h"
#include "backtracer/inspect/heap/types/types.h"

enum {
    WORD = sizeof(uint64_t),
    PATH_END_STEPS = 6,        /* kept at each end of a long path */
    CONTAINER_SEARCHED = 4096, /* nodes, for the items that are in a cycle */
};

/* An edge, and where it leads past so many of a container's nodes. */
struct step {
    uint32_t from, edge;
    uint32_t to, links;
};

struct heap_node paths_node(const struct analysis *analysis, uint32_t node, size_t frames)
{
    const struct heap *heap = analysis->heap;
    if (node >= heap->object_count) {
        AUTO_BUFFER struct buffer name = {0};
        roots_add_name(&name, &heap->roots[node - heap->object_count]);
        return (struct heap_node){.root = arena_string(analysis->arena, buffer_text(&name))};
    }
    struct heap_node made = {
        .address = heap->objects[node].address,
        .size = (int64_t)heap_bytes_of(heap, node),
        .type = arena_string(analysis->arena, heap->types[heap->objects[node].type]),
    };
    uint32_t field = field_index_describing(&analysis->fields, node, heap->objects[node].type);
    made.held_in = arena_string(analysis->arena, analysis->fields.names[field]);
    if (heap_has_sites(heap))
        made.allocated_at = heap_sites_stack_of(heap, node, frames);
    return made;
}

static const char *field_of(const struct heap *heap, struct step step)
{
    return heap->typing ? heap_types_field(heap, step.from, step.edge).name : NULL;
}

static bool is_inner(const struct analysis *analysis, uint32_t edge)
{
    return field_index_is_inner_edge(&analysis->fields, edge);
}

static struct heap_pointer pointer_of(const struct analysis *analysis, struct step step)
{
    const struct heap *heap = analysis->heap;
    return (struct heap_pointer){.from = paths_node(analysis, step.from, 1),
                                 .offset = (int64_t)heap->edges[step.edge].word * WORD,
                                 .to = heap->objects[step.to].address,
                                 .field = arena_string(analysis->arena, field_of(heap, step)),
                                 .links = step.links};
}

static struct heap_pointers room_for_pointers(const struct analysis *analysis, size_t count)
{
    return (struct heap_pointers){
        arena_alloc(analysis->arena, count * sizeof(struct heap_pointer))};
}

static bool has_holder(const struct analysis *analysis, uint32_t node)
{
    return analysis->reach.via[node] != NO_NODE && analysis->reach.via[node] != node;
}

/* The last of the object's shortest path. Of several edges, one that says something is best. */
static struct step step_into(const struct analysis *analysis, uint32_t object)
{
    const struct heap *heap = analysis->heap;
    uint32_t from = analysis->reach.via[object];
    struct step first = {NO_NODE};
    for (uint32_t i = heap->first_edge[from]; i < heap->first_edge[from + 1]; i++) {
        struct step step = {from, i, object};
        if (heap->edges[i].to != object)
            continue;
        if (!heap->typing || is_inner(analysis, i) || field_of(heap, step))
            return step;
        if (first.from == NO_NODE)
            first = step;
    }
    return first;
}

/* The step that the shortest path takes into the container, if it is by a field. */
static struct step fold(const struct analysis *analysis, struct step last, size_t *unfolded)
{
    struct step step = last;
    uint32_t links = 0;
    for (; is_inner(analysis, step.edge) && has_holder(analysis, step.from); links++)
        step = step_into(analysis, step.from);
    if (links && field_of(analysis->heap, step))
        return (struct step){step.from, step.edge, last.to, links};
    *unfolded = links;
    return last;
}

struct heap_pointers paths_from_root(const struct analysis *analysis, uint32_t node)
{
    AUTO_FREE struct step *steps = NULL; /* from the node backwards */
    size_t length = 0, capacity = 0, unfolded = 0;
    for (uint32_t at = node; has_holder(analysis, at); at = steps[length++].from) {
        steps = alloc_grow(steps, &capacity, length + 1, sizeof *steps);
        steps[length] = step_into(analysis, at);
        if (unfolded)
            unfolded--;
        else
            steps[length] = fold(analysis, steps[length], &unfolded);
    }
    size_t omitted = length > 2 * PATH_END_STEPS + 1 ? length - 2 * PATH_END_STEPS : 0;
    struct heap_pointers path = room_for_pointers(analysis, MIN(length, 2 * PATH_END_STEPS + 1));
    for (size_t i = length; i-- > 0;) {
        if (i < PATH_END_STEPS || i >= PATH_END_STEPS + omitted)
            path.all[path.count++] = pointer_of(analysis, steps[i]);
        else if (i == PATH_END_STEPS)
            path.all[path.count++].omitted = (int64_t)omitted;
    }
    return path;
}

struct heap_pointers paths_into(const struct analysis *analysis, uint32_t object, int64_t *count)
{
    const struct heap *heap = analysis->heap;
    struct heap_pointers pointers = room_for_pointers(analysis, POINTERS_LISTED_MAX);
    /* The neighbours of a container's own node would all read the same. */
    bool is_item = !(field_index_role(&analysis->fields, object) & ROLE_LINKS_ON);
    /* Backwards, so that the roots come first. */
    for (uint32_t from = (uint32_t)heap_node_count(heap); from-- > 0;) {
        for (uint32_t i = heap->first_edge[from]; i < heap->first_edge[from + 1]; i++) {
            if (heap->edges[i].to != object || from == object || ++*count > POINTERS_LISTED_MAX)
                continue;
            struct step step = {from, i, object};
            struct step folded = is_item ? fold(analysis, step, &(size_t){0}) : step;
            pointers.all[pointers.count++] =
                pointer_of(analysis, folded.from == object ? step : folded);
        }
    }
    return pointers;
}

struct cycle {
    const struct analysis *analysis;
    const uint32_t *components;
};

static bool stays_in(const struct cycle *cycle, uint32_t from, uint32_t edge)
{
    uint32_t to = cycle->analysis->heap->edges[edge].to;
    return to != from && cycle->components[to] == cycle->components[from];
}

/* It takes part in the cycle by more than a container's links. */
static bool is_corner(const struct cycle *cycle, uint32_t member)
{
    const struct heap *heap = cycle->analysis->heap;
    for (uint32_t i = heap->first_edge[member]; i < heap->first_edge[member + 1]; i++) {
        if (!is_inner(cycle->analysis, i) && stays_in(cycle, member, i))
            return true;
    }
    return false;
}

/* The corners that `entry` leads to, but for the one that it starts from. Returns how many. */
static size_t find_corners(const struct cycle *cycle, struct step entry, struct step *found,
                           size_t most)
{
    const struct heap *heap = cycle->analysis->heap;
    CLEANUP(address_table_deinit) struct address_table seen = {0};
    size_t queued = 0, capacity = 0, count = 0;
    AUTO_FREE struct step *queue = alloc_grow(NULL, &capacity, 1, sizeof *queue);
    queue[queued++] = entry;
    address_table_put(&seen, entry.from, &seen);
    address_table_put(&seen, entry.to, &seen);
    for (size_t next = 0; next < queued && count < most; next++) {
        uint32_t at = queue[next].to;
        if (is_corner(cycle, at))
            found[count++] = queue[next];
        for (uint32_t i = heap->first_edge[at];
             i < heap->first_edge[at + 1] && queued < CONTAINER_SEARCHED; i++) {
            uint32_t to = heap->edges[i].to;
            if (!is_inner(cycle->analysis, i) || !stays_in(cycle, at, i) ||
                address_table_get(&seen, to))
                continue;
            address_table_put(&seen, to, &seen);
            queue = alloc_grow(queue, &capacity, queued + 1, sizeof *queue);
            queue[queued++] = (struct step){entry.from, entry.edge, to, queue[next].links + 1};
        }
    }
    return count;
}

uint32_t paths_cycle_start(const struct analysis *analysis, uint32_t member,
                           const uint32_t *components)
{
    struct step corner = {.to = member};
    const struct cycle cycle = {analysis, components};
    if (field_index_role(&analysis->fields, member) & ROLE_LINKS_ON)
        find_corners(&cycle, (struct step){member, .to = member}, &corner, 1);
    return corner.to;
}

struct heap_pointers paths_around(const struct analysis *analysis, uint32_t start,
                                  const uint32_t *components)
{
    const struct heap *heap = analysis->heap;
    const struct cycle cycle = {analysis, components};
    struct step steps[POINTERS_LISTED_MAX];
    size_t count = 0;
    /* The start, and then the end of each step that is the first to get there. */
    for (size_t next = 0; next <= count && count < POINTERS_LISTED_MAX; next++) {
        uint32_t from = next ? steps[next - 1].to : start;
        bool is_new = !next || from != start;
        for (size_t i = 0; i + 1 < next; i++)
            is_new &= steps[i].to != from;
        bool has_own = is_new && is_corner(&cycle, from);
        for (uint32_t i = heap->first_edge[from];
             is_new && i < heap->first_edge[from + 1] && count < POINTERS_LISTED_MAX; i++) {
            if (!stays_in(&cycle, from, i) || (has_own && is_inner(analysis, i)))
                continue;
            struct step step = {from, i, heap->edges[i].to};
            size_t found = field_of(heap, step) ? find_corners(&cycle, step, steps + count,
                                                               POINTERS_LISTED_MAX - count)
                                                : 0;
            if (!found)
                steps[count++] = step;
            count += found;
        }
    }
    struct heap_pointers pointers = room_for_pointers(analysis, count);
    for (; pointers.count < count; pointers.count++)
        pointers.all[pointers.count] = pointer_of(analysis, steps[pointers.count]);
    return pointers;
}
