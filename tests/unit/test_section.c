/* Compressed sections that are loaded in part, and by the thread that prefetches. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#include <cmocka.h>

#include "backtracer/base/guard.h"
#include "backtracer/symbols/bytes/worker_memory.h"
#include "backtracer/symbols/elf/section_prefetch.h"

enum {
    SIZE = (1 << 20) + 1000,
    BLOCKS = SIZE / SECTION_BLOCK_SIZE + 1,
    BUDGET = 16 << 20,
    PATIENCE_S = 60
};

static uint8_t plain[SIZE];

struct sample {
    struct section section;
    bool is_loaded[BLOCKS];
};

static struct section *pack(struct sample *sample, size_t size)
{
    for (uint32_t i = 0; i < size; i++)
        plain[i] = (uint8_t)(i * i * 2654435761U >> 28);
    uLongf packed_size = compressBound(size);
    uint8_t *file =
        mmap(NULL, packed_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(compress(file, &packed_size, plain, size), Z_OK);
    *sample = (struct sample){{
        .bytes = worker_memory_reserve(size),
        .size = size,
        .is_loaded = sample->is_loaded,
        .compression = COMPRESSION_ZLIB,
        .packed = reader_over(file, packed_size),
    }};
    return &sample->section;
}

static void spoil_checksum(struct section *section)
{
    ((uint8_t *)section->packed.at)[section->packed.left - 1] ^= 1;
}

static void assert_loads(struct section *section, uint64_t offset, size_t size)
{
    struct reader loaded = section_load(section, offset, size);
    assert_int_equal(loaded.left, size);
    assert_memory_equal(loaded.at, plain + offset, size);
}

static void await_block(void *is_loaded)
{
    while (!__atomic_load_n((bool *)is_loaded, __ATOMIC_RELAXED))
        usleep(100);
}

static void prefetch(struct section *section, uint64_t end, void (*step)(void *), void *argument)
{
    const struct section_prefetch parts[SECTION_PREFETCH_MAX] = {{section, end},
                                                                 {&(struct section){0}, end}};
    section_prefetch_during(parts, step, argument);
}

static void every_size_around_the_first_window_loads_whole(void **state)
{
    (void)state;
    for (size_t edge = 8 << 10; edge <= 128 << 10; edge += 8 << 10) {
        for (size_t size = edge - 1; size <= edge + 1; size++) {
            struct sample sample;
            struct section *section = pack(&sample, size);
            assert_loads(section, size / 3, 1);
            assert_loads(section, 0, size);
            assert_false(section->is_corrupt);
        }
    }
}

static void a_small_section_is_verified_before_its_first_byte_is_used(void **state)
{
    (void)state;
    struct sample sample;
    struct section *section = pack(&sample, 60000);
    spoil_checksum(section);
    assert_true(section_load(section, 0, 1).failed);
}

static void prefetching_goes_on_from_the_last_load_to_the_end_given(void **state)
{
    (void)state;
    struct sample sample;
    struct section *section = pack(&sample, SIZE);
    assert_loads(section, 200000, 10);
    prefetch(section, (uint64_t)100 * SECTION_BLOCK_SIZE, await_block, &sample.is_loaded[99]);
    assert_false(sample.is_loaded[0]);
    assert_false(sample.is_loaded[100]);
    assert_loads(section, 0, SIZE);
}

static void await_failure(void *argument)
{
    struct sample *sample = argument;
    await_block(&sample->is_loaded[BLOCKS - 40]);
    usleep(20000);
}

static void damage_that_only_the_prefetch_meets_costs_nothing(void **state)
{
    (void)state;
    struct sample sample;
    struct section *section = pack(&sample, SIZE);
    spoil_checksum(section);
    prefetch(section, SIZE, await_failure, &sample);
    assert_false(section->is_corrupt);
    assert_loads(section, 0, SIZE / 2);
    assert_true(section_load_all(section).failed);
}

static void run_out_of_memory(void *argument)
{
    (void)argument;
    guard_abandon(GUARD_OUT_OF_MEMORY);
}

static void prefetch_and_fail(void *section)
{
    prefetch(section, SIZE, run_out_of_memory, NULL);
}

static void a_step_that_is_abandoned_leaves_the_section_usable(void **state)
{
    (void)state;
    struct sample sample;
    struct section *section = pack(&sample, SIZE);
    assert_int_equal(guard_run(prefetch_and_fail, section), GUARD_OUT_OF_MEMORY);
    assert_loads(section, 0, SIZE);
}

static void do_nothing(void *argument)
{
    (void)argument;
}

/* In a child, since a budget cannot be lifted. */
static void assert_fits_budget(void (*step)(void *section))
{
    struct sample sample;
    struct section *section = pack(&sample, SIZE);
    pid_t child = fork();
    if (child == 0) {
        worker_memory_limit(BUDGET);
        _exit((int)guard_run(step, section));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, W_EXITCODE(GUARD_FINISHED, 0));
}

static void prefetch_often_then_spend(void *section)
{
    for (int i = 0; i < 300; i++)
        prefetch(section, 60000, do_nothing, NULL);
    worker_memory_spend(BUDGET / 2);
}

static void a_prefetch_is_charged_only_for_what_it_loads(void **state)
{
    (void)state;
    assert_fits_budget(prefetch_often_then_spend);
}

static void fill_heap_then_prefetch(void *section)
{
    if (mmap(NULL, BUDGET - 100000, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        guard_abandon(GUARD_CRASHED);
    prefetch(section, 200000, do_nothing, NULL);
}

static void a_prefetch_is_left_out_when_the_heap_has_the_budget(void **state)
{
    (void)state;
    assert_fits_budget(fill_heap_then_prefetch);
}

int main(void)
{
    alarm(PATIENCE_S);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_around_the_first_window_loads_whole),
        cmocka_unit_test(a_small_section_is_verified_before_its_first_byte_is_used),
        cmocka_unit_test(prefetching_goes_on_from_the_last_load_to_the_end_given),
        cmocka_unit_test(damage_that_only_the_prefetch_meets_costs_nothing),
        cmocka_unit_test(a_step_that_is_abandoned_leaves_the_section_usable),
        cmocka_unit_test(a_prefetch_is_charged_only_for_what_it_loads),
        cmocka_unit_test(a_prefetch_is_left_out_when_the_heap_has_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
