/* Nearly all the time goes on cache misses, so each loop asks early for what it will need. */
#include "backtracer/inspect/heap/graph/dominators.h"

#include "backtracer/base/alloc.h"

enum {
    AHEAD = 64,
    SUCCESSORS_AHEAD = 4,
    STEPS_PER_CHECK = 1 << 16
};

/*
 * The search has a copy of the graph in which a step takes one miss, and not three. Each node is a
 * header and then a slot for each edge, with the position of its target's header. A header gets
 * its node's number when that is reached.
 */
#define HEADER (UINT32_C(1) << 31)
#define REACHED (UINT32_C(1) << 30)
#define VALUE (REACHED - 1)
#define NO_EDGE 0 /* the position and the number of the node above the roots */

struct search {
    const struct heap *heap;
    struct dominators *tree; /* `above` is the parent in the search, until the last step */
    /* By number, of the edges that the search did not take. */
    uint32_t *first_predecessor;
    uint32_t *predecessors;
    bool is_late;
};

static uint32_t *new_array(size_t count)
{
    return alloc_zeroed(count, sizeof(uint32_t));
}

static bool has_time(struct search *search, size_t step)
{
    if (step % STEPS_PER_CHECK == 0 && !search->is_late)
        search->is_late = heap_analysis_is_late(search->heap);
    return !search->is_late;
}

static void copy_graph(struct search *search)
{
    const struct heap *heap = search->heap;
    const uint32_t *first_edge = heap->first_edge;
    const struct heap_edge *edges = heap->edges;
    size_t nodes = heap_node_count(heap);
    uint32_t start = 1 + (uint32_t)heap->root_count;
    search->tree->slot_count = start + nodes + heap->edge_count;
    uint32_t *slot = search->tree->slots = new_array(search->tree->slot_count + AHEAD + 1);
    *slot++ = HEADER | REACHED;
    for (uint32_t root = (uint32_t)heap->object_count; root < nodes; root++)
        *slot++ = start + root + first_edge[root];
    for (uint32_t node = 0; node < nodes && has_time(search, node); node++) {
        *slot++ = HEADER;
        for (size_t i = first_edge[node], end = first_edge[node + 1]; i < end; i++) {
            if (i + AHEAD < heap->edge_count)
                __builtin_prefetch(&first_edge[edges[i + AHEAD].to]);
            *slot++ = start + edges[i].to + first_edge[edges[i].to];
        }
    }
    *slot = HEADER;
}

/* Until it has a number, a header has where two first edges lead, which the search often follows.
 */
static void add_hints(struct search *search)
{
    uint32_t *slots = search->tree->slots;
    for (size_t i = 1; i < search->tree->slot_count && has_time(search, i); i++) {
        __builtin_prefetch(&slots[(slots[i + AHEAD + 1] & VALUE) + 1]);
        uint32_t room = (uint32_t)((int32_t)slots[i] >> 31) & VALUE; /* none in an edge */
        slots[i] |= slots[(slots[i + 1] & room) + 1] & room;
    }
}

/* A node on the search's path with edges that are still to be followed. */
struct pending {
    uint32_t number;
    uint32_t next_slot;
};

static void prefetch_target(const uint32_t *slots, uint32_t slot)
{
    __builtin_prefetch(&slots[slots[slot] & VALUE]);
}

static void search_depth_first(struct search *search)
{
    size_t nodes = heap_node_count(search->heap);
    uint32_t *slots = search->tree->slots;
    uint32_t *parent = search->tree->above = new_array(nodes + 1);
    AUTO_FREE struct pending *path = alloc_zeroed(nodes + 1, sizeof *path);
    /* By position. It says what the headers do, but fits in a cache. */
    AUTO_FREE uint64_t *reached = alloc_zeroed(search->tree->slot_count / 64 + 1, sizeof *reached);
    uint32_t count = 1;
    size_t depth = 0;
    for (struct pending at = {0, 1};;) {
        uint32_t to = slots[at.next_slot++];
        if (to & HEADER) {
            if (!depth)
                break;
            at = path[--depth];
            if (depth >= 2 * (size_t)SUCCESSORS_AHEAD) {
                __builtin_prefetch(&slots[path[depth - 2 * (size_t)SUCCESSORS_AHEAD].next_slot]);
                prefetch_target(slots, path[depth - SUCCESSORS_AHEAD].next_slot);
            }
            prefetch_target(slots, at.next_slot + SUCCESSORS_AHEAD);
            continue;
        }
        if (reached[to / 64] >> to % 64 & 1)
            continue;
        if (!has_time(search, count))
            break;
        reached[to / 64] |= UINT64_C(1) << to % 64;
        slots[at.next_slot - 1] = NO_EDGE;
        path[depth] = at;
        depth += !(slots[at.next_slot] & HEADER);
        parent[count] = at.number;
        prefetch_target(slots, to);
        slots[to] = HEADER | REACHED | count;
        at = (struct pending){count++, to + 1};
        for (uint32_t i = 0; i < SUCCESSORS_AHEAD; i++)
            prefetch_target(slots, at.next_slot + i);
    }
    search->tree->count = count;
}

/* An edge's slot gets the number of its target, or NO_EDGE if its node was not reached. */
static void number_targets(struct search *search)
{
    uint32_t *slots = search->tree->slots;
    uint32_t header = 0;
    for (uint32_t i = 0; i < search->tree->slot_count && has_time(search, i); i++) {
        uint32_t slot = slots[i], later = slots[i + AHEAD];
        __builtin_prefetch(&slots[later & HEADER ? 0 : later]);
        uint32_t is_header = (uint32_t)((int32_t)slot >> 31); /* a branch would be unpredictable */
        header = (slot & is_header) | (header & ~is_header);
        uint32_t number = slots[slot & ~is_header] & (header & REACHED ? VALUE : 0);
        slots[i] = (slot & is_header) | number;
    }
}

enum {
    EDGE_BATCH = 512
};

struct edge_batch {
    uint32_t next_slot;
    uint32_t header;
    size_t count;
    uint32_t from[EDGE_BATCH], to[EDGE_BATCH];
};

/* Gathers the next edges that the search did not take. False after the last. */
static bool next_edges(struct search *search, struct edge_batch *batch)
{
    size_t end = MIN(batch->next_slot + (size_t)EDGE_BATCH, search->tree->slot_count);
    if (batch->next_slot == end || !has_time(search, batch->next_slot))
        return false;
    size_t count = 0;
    uint32_t header = batch->header;
    for (size_t i = batch->next_slot; i < end; i++) {
        uint32_t slot = search->tree->slots[i];
        header = slot & HEADER ? slot : header;
        batch->from[count] = header & VALUE;
        batch->to[count] = slot;
        count += (int32_t)slot > NO_EDGE;
    }
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&search->first_predecessor[batch->to[i]]);
    batch->count = count;
    batch->header = header;
    batch->next_slot = (uint32_t)end;
    return true;
}

static void reverse_edges(struct search *search)
{
    uint32_t count = search->tree->count;
    uint32_t *ends = search->first_predecessor = new_array(count + 1);
    for (struct edge_batch batch = {0}; next_edges(search, &batch);) {
        for (size_t i = 0; i < batch.count; i++)
            ends[batch.to[i]]++;
    }
    for (uint32_t i = 1; i <= count; i++)
        ends[i] += ends[i - 1];
    search->predecessors = new_array(ends[count]);
    for (struct edge_batch batch = {0}; next_edges(search, &batch);) {
        for (size_t i = 0; i < batch.count; i++) {
            batch.to[i] = --ends[batch.to[i]];
            __builtin_prefetch(&search->predecessors[batch.to[i]]);
        }
        for (size_t i = 0; i < batch.count; i++)
            search->predecessors[batch.to[i]] = batch.from[i];
    }
}

/* Of the slots, only the headers are still needed. They become the numbers, by node. */
static void keep_numbers(struct search *search)
{
    struct dominators *tree = search->tree;
    size_t kept = 0;
    for (size_t i = 1; i < tree->slot_count; i++) {
        uint32_t slot = tree->slots[i];
        tree->slots[kept] = slot & REACHED ? slot & VALUE : 0;
        kept += (slot & HEADER) != 0;
    }
    tree->slots = alloc_check(reallocarray(tree->slots, kept + 1, sizeof *tree->slots));
    tree->slot_count = kept;
}

/*
 * Semidominators are found from the highest number down, by asking for the least of those on the
 * way up from a predecessor. Path compression would take ten misses for that. So the tree is cut
 * into heavy paths, each of which goes on through the child with the most descendants, and a way up
 * meets few.
 */
struct link {
    /* The parent of its path's head. Until that head is done: OPEN, with the next node down or 0.
     */
    uint32_t next;
    /* Its descendants; then its semidominator; and once the head is done, the least up to there. */
    uint32_t value;
};

#define OPEN (UINT32_C(1) << 31)

struct heavy_paths {
    struct link *links;
    /* The done nodes of open paths that have a lower value than all done above them, descending. */
    uint32_t *minima;
    size_t minimum_count;
};

static void choose_heavy_children(struct link *links, const struct dominators *tree)
{
    for (uint32_t at = tree->count - 1; at > 0; at--) {
        struct link *parent = &links[tree->above[at]];
        if (!parent->next || links[at].value > links[parent->next].value)
            parent->next = at;
        parent->value += links[at].value + 1;
        links[at].next |= OPEN;
    }
}

static uint32_t least_on_open_path(const struct heavy_paths *paths, uint32_t from)
{
    const uint32_t *minimum = paths->minima + paths->minimum_count - 1;
    for (size_t count = paths->minimum_count; count > 1; count -= count / 2)
        minimum -= count / 2 & -(size_t)(*(minimum - count / 2) <= from);
    return paths->links[*minimum].value;
}

/* The least semidominator from `at` upwards, among the nodes that are numbered over `current`. */
static uint32_t evaluate(const struct heavy_paths *paths, uint32_t at, uint32_t current)
{
    uint32_t least = at;
    for (; at > current; at = paths->links[at].next) {
        if (paths->links[at].next & OPEN) {
            uint32_t rest = least_on_open_path(paths, at);
            return MIN(least, rest);
        }
        least = MIN(least, paths->links[at].value);
    }
    return least;
}

static void finish_node(struct heavy_paths *paths, uint32_t at, uint32_t parent, uint32_t semi)
{
    struct link *links = paths->links;
    bool is_head = links[parent].next != (at | OPEN);
    for (; paths->minimum_count; paths->minimum_count--) {
        uint32_t last = paths->minima[paths->minimum_count - 1];
        if (last > at + links[at].value || (!is_head && links[last].value < semi))
            break;
    }
    links[at].value = semi;
    if (!is_head)
        paths->minima[paths->minimum_count++] = at;
    for (uint32_t below; is_head && at; at = below) {
        below = links[at].next & ~OPEN;
        semi = MIN(semi, links[at].value);
        links[at] = (struct link){parent, semi};
    }
}

/* Each goes where the end of its predecessors was, which is not needed again. */
static void find_semidominators(struct search *search)
{
    const struct dominators *tree = search->tree;
    const uint32_t *from = search->predecessors;
    uint32_t *first = search->first_predecessor;
    AUTO_FREE struct link *links = alloc_zeroed(tree->count, sizeof *links);
    AUTO_FREE uint32_t *minima = new_array(tree->count);
    struct heavy_paths paths = {links, minima};
    choose_heavy_children(links, tree);
    for (uint32_t at = tree->count - 1; at > 0 && has_time(search, at); at--) {
        uint32_t least = tree->above[at];
        for (uint32_t i = first[at + 1]; i-- > first[at];) {
            if (i >= AHEAD) {
                __builtin_prefetch(&links[from[i - AHEAD]]);
                __builtin_prefetch(&links[links[from[i - AHEAD / 2]].next & ~OPEN]);
            }
            uint32_t candidate = evaluate(&paths, from[i], at);
            least = MIN(least, candidate);
        }
        finish_node(&paths, at, tree->above[at], least);
        first[at + 1] = least;
    }
}

/*
 * A node's dominator is the last on its parent's chain of dominators that is not past its
 * semidominator. A chain can skip ahead, or a list with an index would take quadratic time.
 */
static void find_immediate_dominators(struct search *search)
{
    uint32_t *above = search->tree->above;
    const uint32_t *semi = search->first_predecessor + 1;
    AUTO_FREE struct {
        uint32_t to, length;
    } *skips = alloc_zeroed(search->tree->count, sizeof *skips);
    for (uint32_t at = 1; at < search->tree->count && has_time(search, at); at++) {
        uint32_t up = above[at];
        while (up > semi[at])
            up = skips[up].to > semi[at] ? skips[up].to : above[up];
        above[at] = up;
        bool doubles = up && skips[up].length == skips[skips[up].to].length;
        skips[at].to = doubles ? skips[skips[up].to].to : up;
        skips[at].length = doubles ? 2 * skips[up].length + 1 : 1;
    }
}

static void list_nodes(struct search *search)
{
    struct dominators *tree = search->tree;
    tree->node = new_array(tree->count);
    for (uint32_t node = 0; node < tree->slot_count; node++)
        tree->node[tree->slots[node]] = node;
}

void dominators_init(struct dominators *tree, const struct heap *heap)
{
    *tree = (struct dominators){0};
    struct search search = {heap, tree};
    copy_graph(&search);
    add_hints(&search);
    if (!search.is_late)
        search_depth_first(&search);
    if (search.is_late)
        tree->count = 0;
}

void dominators_finish(struct dominators *tree, const struct heap *heap)
{
    static void (*const steps[])(struct search *) = {
        number_targets, reverse_edges, keep_numbers, find_semidominators, find_immediate_dominators,
        list_nodes,
    };
    struct search search = {heap, tree, .is_late = !tree->count};
    for (size_t i = 0; i < COUNT_OF(steps) && !search.is_late; i++)
        steps[i](&search);
    free(search.first_predecessor);
    free(search.predecessors);
    free(tree->slots);
    tree->slots = NULL;
    if (search.is_late)
        tree->count = 0;
}

void dominators_deinit(struct dominators *tree)
{
    free(tree->node);
    free(tree->above);
    free(tree->slots);
}
