#include "backtracer/inspect/heap/reach.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/graph/dominators.h"
#include "backtracer/inspect/heap/graph/parallel.h"
#include "backtracer/inspect/heap/recorded/sizes.h"

enum {
    AHEAD = 16,
    NODES_PER_CHECK = 1 << 16
};

struct work {
    const struct heap *heap;
    struct reach *reach;
    struct dominators tree;
    uint32_t *queue;
    uint64_t *is_queued; /* a bit for each node: it fits in a cache where `via` does not */
    bool are_paths_late;
};

static void follow_edges(struct work *work, uint32_t from, size_t *tail)
{
    const struct heap *heap = work->heap;
    for (uint32_t i = heap->first_edge[from], end = heap->first_edge[from + 1]; i < end; i++) {
        uint32_t to = heap->edges[i].to;
        if (work->is_queued[to / 64] >> to % 64 & 1)
            continue;
        work->is_queued[to / 64] |= UINT64_C(1) << to % 64;
        work->reach->via[to] = from;
        work->queue[(*tail)++] = to;
    }
}

/* One kind of root at a time: a longer path from a variable says more than a register does. */
static void find_paths(void *argument)
{
    struct work *work = argument;
    const struct heap *heap = work->heap;
    size_t nodes = heap_node_count(heap);
    uint32_t *via = memset(work->reach->via, 0xff, nodes * sizeof *via);
    uint32_t *queue = work->queue;
    size_t head = 0;
    size_t tail = 0;
    for (enum root_kind kind = ROOT_GLOBAL; kind <= ROOT_MAPPING; kind++) {
        for (uint32_t root = (uint32_t)heap->object_count; root < nodes; root++) {
            if (heap->roots[root - heap->object_count].kind == kind)
                queue[tail++] = via[root] = root;
        }
        for (; head < tail; head++) {
            if (head % NODES_PER_CHECK == 0 && heap_analysis_is_late(heap)) {
                work->are_paths_late = true;
                return;
            }
            if (head + 2 * (size_t)AHEAD < tail) {
                __builtin_prefetch(&heap->first_edge[queue[head + 2 * (size_t)AHEAD]]);
                __builtin_prefetch(&heap->edges[heap->first_edge[queue[head + AHEAD]]]);
            }
            follow_edges(work, queue[head], &tail);
        }
    }
}

static void find_dominators(void *argument)
{
    struct work *work = argument;
    dominators_init(&work->tree, work->heap);
}

static void sum_bytes(void *argument)
{
    const struct work *work = argument;
    const struct dominators tree = work->tree;
    uint64_t *bytes = work->reach->retained_bytes;
    for (uint32_t node = 0; node < work->heap->object_count; node++)
        bytes[node] = work->reach->via[node] == NO_NODE ? 0 : heap_bytes_of(work->heap, node);
    for (uint32_t at = tree.count - 1; at > 0; at--) {
        if (at > 2 * AHEAD)
            __builtin_prefetch(&bytes[tree.node[at - 2 * AHEAD]]);
        if (tree.above[at])
            bytes[tree.node[tree.above[at]]] += bytes[tree.node[at]];
    }
}

static void sum_objects(void *argument)
{
    const struct work *work = argument;
    const struct dominators tree = work->tree;
    uint32_t *objects = work->reach->retained_objects;
    uint32_t *dominator = work->reach->dominator;
    for (uint32_t at = tree.count - 1; at > 0; at--) {
        if (at > 2 * AHEAD) {
            __builtin_prefetch(&objects[tree.node[at - 2 * AHEAD]]);
            __builtin_prefetch(&dominator[tree.node[at - 2 * AHEAD]]);
        }
        uint32_t node = tree.node[at];
        objects[node] += node < work->heap->object_count;
        if (!tree.above[at])
            continue;
        dominator[node] = tree.node[tree.above[at]];
        objects[dominator[node]] += objects[node];
    }
}

void reach_init(struct reach *reach, const struct heap *heap)
{
    size_t nodes = heap_node_count(heap);
    size_t size = nodes + heap->edge_count;
    struct work work = {heap, reach, .queue = alloc_zeroed(nodes, sizeof *work.queue),
                        .is_queued = alloc_zeroed(nodes / 64 + 1, sizeof *work.is_queued)};
    reach->via = alloc_zeroed(nodes, sizeof *reach->via);
    parallel_run((struct parallel_work){find_dominators, &work},
                 (struct parallel_work){find_paths, &work}, size);
    free(work.is_queued);
    free(work.queue);
    dominators_finish(&work.tree, heap);

    reach->dominator = memset(alloc_zeroed(nodes, sizeof *reach->dominator), 0xff,
                              nodes * sizeof *reach->dominator);
    reach->retained_objects = alloc_zeroed(nodes, sizeof *reach->retained_objects);
    reach->retained_bytes = alloc_zeroed(nodes, sizeof *reach->retained_bytes);
    reach->was_cut_short = !work.tree.count || work.are_paths_late;
    if (!reach->was_cut_short)
        parallel_run((struct parallel_work){sum_objects, &work},
                     (struct parallel_work){sum_bytes, &work}, size);
    else
        heap_note_late(heap, "the retainers and what is unreachable");
    dominators_deinit(&work.tree);
}

void reach_deinit(struct reach *reach)
{
    free(reach->via);
    free(reach->dominator);
    free(reach->retained_bytes);
    free(reach->retained_objects);
}
