/* Finding the object at an address, an edge's offset, and work on two threads. */
#include <signal.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "backtracer/inspect/heap/edges.h"
#include "backtracer/inspect/heap/graph/parallel.h"
#include "tests/unit/unit.h"

enum {
    WORD = sizeof(uint64_t),
    BASE = 0x10000,
    SPAN = 1 << 20,
    LAYOUTS = 8
};

/* Crowds of tiny objects, large ones, holes and freed ones. `expected` is by word. */
static void lay_out(struct heap *heap, unsigned seed, uint32_t *expected)
{
    memset(expected, 0xff, SPAN / WORD * sizeof *expected);
    uint32_t live = 0;
    uint32_t objects_max = 2U << seed;
    for (uint64_t at = 0; at < SPAN / 2; at += rand_r(&seed) % 3 * (uint64_t)WORD) {
        struct heap_segment segment = {BASE + at, .first_object = (uint32_t)heap->object_count};
        for (uint32_t left = rand_r(&seed) % objects_max; left; left--) {
            at += rand_r(&seed) % 4 ? 0 : 2 * WORD;
            uint32_t words = 1 + rand_r(&seed) % (rand_r(&seed) % 32 ? 2 : 200);
            struct heap_object *object = heap_add_object(heap, BASE + at, (uint64_t)words * WORD);
            object->words = rand_r(&seed) % 8 ? words : 0;
            for (uint32_t i = 0; i < object->words; i++)
                expected[at / WORD + i] = live;
            live += object->words != 0;
            at += (uint64_t)words * WORD;
        }
        at += rand_r(&seed) % 2 * (uint64_t)WORD;
        segment.end = BASE + at;
        segment.end_object = (uint32_t)heap->object_count;
        if (segment.end > segment.start)
            heap_add_segment(heap, segment);
    }
    heap_index_objects(heap);
}

TEST(every_address_finds_its_object)
{
    AUTO_FREE uint32_t *expected = alloc_zeroed(SPAN / WORD, sizeof *expected);
    AUTO_FREE uint32_t *found = alloc_zeroed(SPAN / WORD, sizeof *found);
    AUTO_FREE uint64_t *addresses = alloc_zeroed(SPAN / WORD, sizeof *addresses);
    for (unsigned seed = 0; seed < LAYOUTS; seed++) {
        CLEANUP(heap_deinit) struct heap heap = {0};
        lay_out(&heap, seed, expected);
        for (size_t i = 0; i < SPAN / WORD; i++) {
            assert_int_equal(heap_find(&heap, BASE + i * WORD), expected[i]);
            addresses[i] = BASE + i * WORD + WORD - 1;
        }
        heap_find_all(&heap, addresses, found, SPAN / WORD);
        assert_memory_equal(found, expected, SPAN / WORD * sizeof *found);
        assert_int_equal(heap_find(&heap, BASE - 1), NO_NODE);
    }
}

static bool is_second(__attribute__((unused)) const struct heap *heap, uint32_t object)
{
    return object == 1;
}

TEST(edges_keep_their_offsets)
{
    static const uint32_t offsets[] = {0, 3, 8, 496, 504, 512, SPAN - 1};
    CLEANUP(heap_deinit) struct heap heap = {0};
    heap_add_object(&heap, BASE, SPAN);
    heap_add_object(&heap, BASE + SPAN, SPAN);
    heap_add_segment(&heap, (struct heap_segment){BASE, BASE + 2 * SPAN, .end_object = 2});
    heap_index_objects(&heap);
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        edges_consider(&heap, BASE + 1, 0);
        edges_consider(&heap, BASE + SPAN + offsets[i], 0);
    }
    edges_filter(&heap, 1, is_second);
    assert_int_equal(heap.edge_count, 1 + COUNT_OF(offsets));
    assert_int_equal(heap_edge_offset(&heap, 0), 1);
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        assert_int_equal(heap_edge_offset(&heap, 1 + i), offsets[i]);
}

static void succeed(__attribute__((unused)) void *argument)
{
}

static void run_out_of_memory(__attribute__((unused)) void *argument)
{
    alloc_check(NULL);
}

static void run_both(void *argument)
{
    const struct parallel_work *both = argument;
    parallel_run(both[0], both[1], SIZE_MAX);
}

TEST(a_failure_on_either_thread_costs_the_step)
{
    assert_int_equal(guard_run(run_both, (struct parallel_work[]){{succeed}, {succeed}}),
                     GUARD_FINISHED);
    assert_int_equal(guard_run(run_both, (struct parallel_work[]){{succeed}, {run_out_of_memory}}),
                     GUARD_OUT_OF_MEMORY);
    assert_int_equal(guard_run(run_both, (struct parallel_work[]){{run_out_of_memory}, {succeed}}),
                     GUARD_OUT_OF_MEMORY);
}

#ifndef __SANITIZE_ADDRESS__ /* under which guards catch no fault */
static void fault(__attribute__((unused)) void *argument)
{
    raise(SIGABRT); /* cmocka takes the other faults for itself */
}

TEST(so_does_a_fault)
{
    assert_int_equal(guard_run(run_both, (struct parallel_work[]){{succeed}, {fault}}),
                     GUARD_CRASHED);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_address_finds_its_object),
        cmocka_unit_test(edges_keep_their_offsets),
        cmocka_unit_test(a_failure_on_either_thread_costs_the_step),
#ifndef __SANITIZE_ADDRESS__
        cmocka_unit_test(so_does_a_fault),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
