#include "backtracer/inspect/heap/reach.h"

#include <string.h>

#include "backtracer/base/alloc.h"

enum {
    PREFETCH_DISTANCE = 16
};

/*
 * Dominators by the Semi-NCA algorithm, without recursion, since a list can be millions deep. All
 * but `number` are by depth-first number; number 0 is a node above all the roots.
 */
struct forest {
    uint32_t count;
    uint32_t *number; /* by node; 0 if it was not reached */
    uint32_t *node;
    uint32_t *parent;
    uint32_t *first_predecessor;
    uint32_t *predecessors;
};

static uint32_t *new_array(size_t count)
{
    return alloc_zeroed(count, sizeof(uint32_t));
}

/* The edges of a node on the search's path that are still to be followed. */
struct pending {
    uint32_t next;
    uint32_t end;
};

/* The search is all cache misses. Asking early for what each successor needs overlaps them. */
static struct pending edges_of(const struct forest *forest, const struct heap *heap, uint32_t node)
{
    struct pending edges = {heap->first_edge[node], heap->first_edge[node + 1]};
    for (uint32_t i = edges.next; i < edges.end && i - edges.next < PREFETCH_DISTANCE; i++) {
        __builtin_prefetch(&forest->number[heap->edges[i].to]);
        __builtin_prefetch(&heap->first_edge[heap->edges[i].to]);
    }
    return edges;
}

static void search_depth_first(struct forest *forest, const struct heap *heap)
{
    size_t nodes = heap_node_count(heap);
    forest->number = new_array(nodes);
    forest->node = new_array(nodes + 1);
    forest->parent = new_array(nodes + 1);
    AUTO_FREE struct pending *path = alloc_zeroed(nodes + 1, sizeof *path);
    size_t depth = 0;
    forest->count = 1;
    for (uint32_t at = 0, next_root = (uint32_t)heap->object_count; at || next_root < nodes;) {
        if (at && path[depth].next == path[depth].end) {
            at = forest->parent[at];
            depth--;
            continue;
        }
        uint32_t to = at ? heap->edges[path[depth].next++].to : next_root++;
        if (forest->number[to])
            continue;
        forest->node[forest->count] = to;
        forest->parent[forest->count] = at;
        at = forest->number[to] = forest->count++;
        path[++depth] = edges_of(forest, heap, to);
    }
}

/* Both passes go by node, and so read the edges in the order in which they lie. */
static void reverse_edges(struct forest *forest, const struct heap *heap)
{
    size_t nodes = heap_node_count(heap);
    const uint32_t *number = forest->number;
    uint32_t *ends = forest->first_predecessor = new_array(forest->count + 1);
    for (size_t from = 0; from < nodes; from++) {
        for (uint32_t i = heap->first_edge[from]; number[from] && i < heap->first_edge[from + 1];
             i++)
            ends[number[heap->edges[i].to]]++;
    }
    for (uint32_t i = 1; i <= forest->count; i++)
        ends[i] += ends[i - 1];
    forest->predecessors = new_array(ends[forest->count]);
    for (size_t from = 0; from < nodes; from++) {
        for (uint32_t i = heap->first_edge[from]; number[from] && i < heap->first_edge[from + 1];
             i++) {
            if (i + PREFETCH_DISTANCE < heap->edge_count)
                __builtin_prefetch(&ends[number[heap->edges[i + PREFETCH_DISTANCE].to]]);
            forest->predecessors[--ends[number[heap->edges[i].to]]] = number[from];
        }
    }
}

/* The least semidominator above `at` among those numbered over `current`. It shortens the path. */
static uint32_t evaluate(uint32_t *ancestor, uint32_t *label, uint32_t at, uint32_t current)
{
    if (at <= current)
        return at;
    /* On the way up the links are turned round, to lead back down. */
    uint32_t below = NO_NODE;
    while (ancestor[at] > current) {
        uint32_t above = ancestor[at];
        ancestor[at] = below;
        below = at;
        at = above;
    }
    while (below != NO_NODE) {
        uint32_t further = ancestor[below];
        label[below] = MIN(label[below], label[at]);
        ancestor[below] = ancestor[at];
        at = below;
        below = further;
    }
    return label[at];
}

/* Turns `parent` into the immediate dominator. */
static void find_dominators(struct forest *forest)
{
    AUTO_FREE uint32_t *semi = new_array(forest->count);
    AUTO_FREE uint32_t *label = new_array(forest->count);
    AUTO_FREE uint32_t *ancestor =
        memcpy(new_array(forest->count), forest->parent, forest->count * sizeof(uint32_t));
    for (uint32_t at = forest->count - 1; at > 0; at--) {
        uint32_t least = forest->parent[at];
        for (uint32_t i = forest->first_predecessor[at]; i < forest->first_predecessor[at + 1];
             i++) {
            if (i >= PREFETCH_DISTANCE) {
                __builtin_prefetch(&ancestor[forest->predecessors[i - PREFETCH_DISTANCE]]);
                __builtin_prefetch(&label[forest->predecessors[i - PREFETCH_DISTANCE]]);
            }
            uint32_t candidate = evaluate(ancestor, label, forest->predecessors[i], at);
            least = MIN(least, candidate);
        }
        semi[at] = label[at] = least;
    }

    /* `ancestor` now skips ahead in the dominator tree, or a list with an index takes quadratic
     * time. */
    uint32_t *depth = label;
    uint32_t *skip = ancestor;
    for (uint32_t at = 1; at < forest->count; at++) {
        uint32_t up = forest->parent[at];
        while (up > semi[at])
            up = skip[up] > semi[at] ? skip[up] : forest->parent[up];
        forest->parent[at] = up;
        depth[at] = depth[up] + 1;
        bool doubles = depth[up] - depth[skip[up]] == depth[skip[up]] - depth[skip[skip[up]]];
        skip[at] = doubles ? skip[skip[up]] : up;
    }
}

static void sum_retained(struct reach *reach, const struct forest *forest, const struct heap *heap)
{
    size_t nodes = heap_node_count(heap);
    reach->dominator = memset(new_array(nodes), 0xff, nodes * sizeof(uint32_t));
    reach->retained_objects = new_array(nodes);
    reach->retained_bytes = alloc_zeroed(nodes, sizeof *reach->retained_bytes);
    for (uint32_t at = forest->count - 1; at > 0; at--) {
        uint32_t node = forest->node[at];
        reach->retained_bytes[node] += heap_size_of(heap, node);
        reach->retained_objects[node] += node < heap->object_count;
        if (!forest->parent[at])
            continue;
        uint32_t dominator = reach->dominator[node] = forest->node[forest->parent[at]];
        reach->retained_bytes[dominator] += reach->retained_bytes[node];
        reach->retained_objects[dominator] += reach->retained_objects[node];
    }
}

/* One kind of root at a time: a longer path from a variable says more than a register does. */
static void find_paths(struct reach *reach, const struct heap *heap)
{
    size_t nodes = heap_node_count(heap);
    reach->via = memset(new_array(nodes), 0xff, nodes * sizeof(uint32_t));
    AUTO_FREE uint32_t *queue = new_array(nodes);
    size_t head = 0;
    size_t tail = 0;
    for (enum root_kind kind = ROOT_GLOBAL; kind <= ROOT_MAPPING; kind++) {
        for (uint32_t root = (uint32_t)heap->object_count; root < nodes; root++) {
            if (heap->roots[root - heap->object_count].kind == kind)
                queue[tail++] = reach->via[root] = root;
        }
        for (; head < tail; head++) {
            if (head + 2 * (size_t)PREFETCH_DISTANCE < tail) {
                __builtin_prefetch(&heap->first_edge[queue[head + 2 * (size_t)PREFETCH_DISTANCE]]);
                __builtin_prefetch(&heap->edges[heap->first_edge[queue[head + PREFETCH_DISTANCE]]]);
            }
            for (uint32_t i = heap->first_edge[queue[head]]; i < heap->first_edge[queue[head] + 1];
                 i++) {
                if (reach->via[heap->edges[i].to] == NO_NODE)
                    reach->via[queue[tail++] = heap->edges[i].to] = queue[head];
            }
        }
    }
}

void reach_init(struct reach *reach, const struct heap *heap)
{
    /* Each array goes as soon as it can: together they are most of our memory. */
    struct forest forest = {0};
    search_depth_first(&forest, heap);
    reverse_edges(&forest, heap);
    free(forest.number);
    find_dominators(&forest);
    free(forest.first_predecessor);
    free(forest.predecessors);
    sum_retained(reach, &forest, heap);
    free(forest.node);
    free(forest.parent);
    find_paths(reach, heap);
}

void reach_deinit(struct reach *reach)
{
    free(reach->via);
    free(reach->dominator);
    free(reach->retained_bytes);
    free(reach->retained_objects);
}
