/* Dominators, paths and leaks, against their definitions on random graphs. */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/leaks.h"
#include "tests/unit/unit.h"

enum {
    NODES_MAX = 48,
    DEGREE_MAX = 4,
    GRAPHS = 3000,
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_match_the_definitions),
        cmocka_unit_test(a_long_list_with_an_index),
        cmocka_unit_test(a_long_lost_ring),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
