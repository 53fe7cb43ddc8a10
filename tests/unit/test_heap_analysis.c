/* Dominators, paths and leaks, against their definitions on random graphs. */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/leaks.h"
#include "tests/unit/unit.h"

enum {
    NODES_MAX = 48,
    DEGREE_MAX = 4,
    GRAPHS = 3000,
    LARGE_GRAPHS = 24,
    LARGE = 60000, /* enough for a second thread */
    LONG = 1000000
};

static void graph_init(struct heap *heap, size_t objects, size_t roots)
{
    *heap = (struct heap){.object_count = objects, .root_count = roots};
    heap->objects = alloc_zeroed(objects, sizeof *heap->objects);
    heap->roots = alloc_zeroed(roots, sizeof *heap->roots);
    heap->first_edge = alloc_zeroed(objects + roots + 1, sizeof *heap->first_edge);
    heap->edges = alloc_zeroed((objects + roots) * DEGREE_MAX, sizeof *heap->edges);
}

static void add_edge(struct heap *heap, uint32_t from, uint32_t to)
{
    heap->edges[heap->edge_count++].to = to;
    heap->first_edge[from + 1] = (uint32_t)heap->edge_count;
}

/* Every other graph has mostly short edges, which make deep trees. */
static void random_graph(struct heap *heap, unsigned seed)
{
    bool is_deep = seed % 2;
    uint32_t objects = 1 + seed % (NODES_MAX - 3);
    graph_init(heap, objects, rand_r(&seed) % 4);
    int degree = 1 + rand_r(&seed) % DEGREE_MAX;
    for (uint32_t node = 0; node < heap_node_count(heap); node++) {
        heap->first_edge[node + 1] = (uint32_t)heap->edge_count;
        for (int i = rand_r(&seed) % (degree + 1); i > 0; i--) {
            uint32_t step = rand_r(&seed);
            add_edge(heap, node,
                     (is_deep && step % 8 ? node + 1 + step / 8 % 2 : step / 8) % objects);
        }
        if (node < objects)
            heap->objects[node].words = 1 + rand_r(&seed) % 100;
    }
}

static uint64_t bit(uint32_t node)
{
    return UINT64_C(1) << node;
}

static uint64_t successors(const struct heap *heap, uint64_t nodes)
{
    uint64_t found = 0;
    for (uint32_t node = 0; node < heap_node_count(heap); node++) {
        for (uint32_t i = heap->first_edge[node];
             (nodes & bit(node)) && i < heap->first_edge[node + 1]; i++)
            found |= bit(heap->edges[i].to);
    }
    return found;
}

static uint64_t reached(const struct heap *heap, uint64_t from, uint64_t without)
{
    for (uint64_t before = 0; (from &= ~without) != before; from |= successors(heap, from))
        before = from;
    return from;
}

static uint64_t all_roots(const struct heap *heap)
{
    return bit((uint32_t)heap_node_count(heap)) - bit((uint32_t)heap->object_count);
}

static uint64_t bytes_of(const struct heap *heap, uint64_t nodes)
{
    uint64_t bytes = 0;
    for (uint32_t node = 0; node < heap->object_count; node++)
        bytes += nodes & bit(node) ? heap_size_of(heap, node) : 0;
    return bytes;
}

static void check_dominators(const struct heap *heap, const struct reach *reach)
{
    uint64_t roots = all_roots(heap);
    uint64_t live = reached(heap, roots, 0);
    for (uint32_t node = 0; node < heap_node_count(heap); node++) {
        uint64_t retained = live & ~reached(heap, roots, bit(node));
        assert_int_equal(reach->retained_bytes[node], bytes_of(heap, retained));
        assert_int_equal(reach->retained_objects[node], __builtin_popcountll(retained & ~roots));
        for (uint32_t other = 0; other < heap->object_count; other++) {
            uint32_t above = other;
            while (above != NO_NODE && above != node)
                above = reach->dominator[above];
            assert_int_equal(above == node && (live & bit(other)), !!(retained & bit(other)));
        }
    }
}

static void check_paths(const struct heap *heap, const struct reach *reach)
{
    uint64_t seen = all_roots(heap);
    for (uint64_t level = seen, next; level; level = next, seen |= next) {
        next = successors(heap, level) & ~seen;
        for (uint32_t node = 0; node < heap->object_count; node++) {
            if (next & bit(node))
                assert_true(successors(heap, bit(reach->via[node]) & level) & bit(node));
        }
    }
    for (uint32_t node = 0; node < heap->object_count; node++)
        assert_int_equal(reach->via[node] == NO_NODE, !(seen & bit(node)));
}

struct leaks {
    const struct heap *heap;
    uint64_t counted;
};

static void check_leak(void *argument, const struct leak *leak)
{
    struct leaks *leaks = argument;
    const struct heap *heap = leaks->heap;
    uint64_t held = reached(heap, bit(leak->first), 0);
    uint32_t holders = 0;
    for (uint32_t node = 0; node < heap_node_count(heap); node++) {
        if (reached(heap, bit(node), 0) & bit(leak->first)) {
            assert_true(held & ~leaks->counted & bit(node));
            holders++;
        }
    }
    assert_int_equal(leak->members, holders);
    assert_int_equal(leak->is_cycle, holders > 1);
    assert_int_equal(leak->bytes, bytes_of(heap, held & ~leaks->counted));
    assert_int_equal(leak->objects, __builtin_popcountll(held & ~leaks->counted));
    leaks->counted |= held;
}

TEST(random_graphs_match_the_definitions)
{
    for (unsigned seed = 0; seed < GRAPHS; seed++) {
        CLEANUP(heap_deinit) struct heap heap;
        CLEANUP(reach_deinit) struct reach reach;
        AUTO_FREE uint32_t *components = NULL;
        random_graph(&heap, seed);
        reach_init(&reach, &heap);
        check_dominators(&heap, &reach);
        check_paths(&heap, &reach);
        struct leaks leaks = {&heap, reached(&heap, all_roots(&heap), 0)};
        leaks_visit(&heap, &reach, &components, check_leak, &leaks);
        assert_int_equal(leaks.counted, bit((uint32_t)heap_node_count(&heap)) - 1);
    }
}

/* Appends what `start` reaches to `order`, each node after all that it leads on to. */
static void list_in_postorder(const struct heap *heap, uint32_t start, uint32_t *rank,
                              uint32_t *order, uint32_t *count)
{
    AUTO_FREE uint32_t *path = alloc_zeroed(heap_node_count(heap), sizeof *path);
    AUTO_FREE uint32_t *taken = alloc_zeroed(heap_node_count(heap), sizeof *taken);
    path[0] = start;
    for (size_t depth = 1; depth;) {
        uint32_t node = path[depth - 1];
        uint32_t edge = heap->first_edge[node] + taken[node]++;
        if (edge == heap->first_edge[node + 1]) {
            order[*count] = node;
            rank[node] = ++*count;
            depth--;
        } else if (!rank[heap->edges[edge].to]) {
            rank[path[depth++] = heap->edges[edge].to] = NO_NODE;
        }
    }
}

/* By another algorithm: each node's dominator is raised until it dominates all its predecessors. */
static uint32_t *dominators_by_iteration(const struct heap *heap, uint32_t root)
{
    size_t nodes = heap_node_count(heap);
    AUTO_FREE uint32_t *rank = alloc_zeroed(nodes, sizeof *rank);
    AUTO_FREE uint32_t *order = alloc_zeroed(nodes, sizeof *order);
    uint32_t count = 0;
    list_in_postorder(heap, root, rank, order, &count);
    uint32_t *above = memset(alloc_zeroed(nodes, sizeof *above), 0xff, nodes * sizeof *above);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (uint32_t at = count; at-- > 0;) {
            for (uint32_t i = heap->first_edge[order[at]]; i < heap->first_edge[order[at] + 1];
                 i++) {
                uint32_t to = heap->edges[i].to, common = order[at];
                for (uint32_t other = above[to]; other != NO_NODE && other != common;) {
                    if (rank[other] < rank[common])
                        other = above[other];
                    else
                        common = above[common];
                }
                has_changed |= above[to] != common;
                above[to] = common;
            }
        }
    }
    return above;
}

/* A tree, whose other edges stay within `spread` nodes: near ones leave many different dominators.
 */
static void large_graph(struct heap *heap, unsigned seed)
{
    uint32_t spread = 4U << seed % 8, rarity = 1 + seed / 8 * 2;
    graph_init(heap, LARGE, 1);
    for (uint32_t node = 0; node < LARGE; node++) {
        heap->first_edge[node + 1] = (uint32_t)heap->edge_count;
        for (uint32_t child = 2 * node + 1; child <= 2 * node + 2 && child < LARGE; child++)
            add_edge(heap, node, child);
        if (rand_r(&seed) % rarity == 0)
            add_edge(heap, node, (node - node % spread + rand_r(&seed) % spread) % LARGE);
        if (rand_r(&seed) % 64 == 0)
            add_edge(heap, node, node / (1 + rand_r(&seed) % 64));
        heap->objects[node].words = 1;
    }
    add_edge(heap, LARGE, 0);
}

TEST(large_graphs_match_another_algorithm)
{
    for (unsigned seed = 0; seed < LARGE_GRAPHS; seed++) {
        CLEANUP(heap_deinit) struct heap heap;
        CLEANUP(reach_deinit) struct reach reach;
        large_graph(&heap, seed);
        reach_init(&reach, &heap);
        AUTO_FREE uint32_t *expected = dominators_by_iteration(&heap, LARGE);
        assert_memory_equal(reach.dominator, expected, (LARGE + 1) * sizeof *expected);
        assert_int_equal(reach.retained_objects[LARGE], LARGE);
        assert_int_equal(reach.retained_bytes[LARGE], LARGE * sizeof(uint64_t));
    }
}

/* The plain algorithm takes quadratic time on this. */
TEST(a_long_list_with_an_index)
{
    CLEANUP(heap_deinit) struct heap heap;
    CLEANUP(reach_deinit) struct reach reach;
    graph_init(&heap, LONG, 1);
    uint32_t half = LONG / 2;
    for (uint32_t node = 0; node < LONG; node++) {
        heap.first_edge[node + 1] = (uint32_t)heap.edge_count;
        if (node + 1 < half)
            add_edge(&heap, node, node + 1);
        for (uint32_t leaf = half; (node == 0 || node + 1 == half) && leaf < LONG; leaf++)
            add_edge(&heap, node, leaf);
    }
    add_edge(&heap, LONG, 0);
    reach_init(&reach, &heap);
    assert_int_equal(reach.retained_objects[0], LONG);
    assert_int_equal(reach.retained_objects[1], half - 1);
}

static void keep_leak(void *argument, const struct leak *leak)
{
    assert_int_equal(((struct leak *)argument)->objects, 0);
    *(struct leak *)argument = *leak;
}

TEST(a_long_lost_ring)
{
    CLEANUP(heap_deinit) struct heap heap;
    CLEANUP(reach_deinit) struct reach reach;
    AUTO_FREE uint32_t *components = NULL;
    graph_init(&heap, LONG, 0);
    for (uint32_t node = 0; node < LONG; node++)
        add_edge(&heap, node, (node + 1) % LONG);
    reach_init(&reach, &heap);
    struct leak leak = {0};
    leaks_visit(&heap, &reach, &components, keep_leak, &leak);
    assert_int_equal(leak.members, LONG);
}

TEST(a_late_analysis_claims_nothing)
{
    CLEANUP(report_deinit) struct report report = {0};
    CLEANUP(heap_deinit) struct heap heap;
    CLEANUP(reach_deinit) struct reach reach;
    AUTO_FREE uint32_t *components = NULL;
    large_graph(&heap, 0);
    heap.inspection = &(struct inspection){.report = &report};
    heap.may_cut_analysis = true;
    reach_init(&reach, &heap);
    assert_true(reach.was_cut_short && report.notes.incomplete);
    for (uint32_t node = 0; node <= LARGE; node++)
        assert_true(reach.dominator[node] == NO_NODE && !reach.retained_bytes[node]);
    assert_false(leaks_visit(&heap, &reach, &components, keep_leak, &(struct leak){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_match_the_definitions),
        cmocka_unit_test(large_graphs_match_another_algorithm),
        cmocka_unit_test(a_late_analysis_claims_nothing),
        cmocka_unit_test(a_long_list_with_an_index),
        cmocka_unit_test(a_long_lost_ring),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
