#include "backtracer/base/page_cache.h"
#include "tests/unit/unit.h"

#define PAGE(number) ((uint64_t)(number)*CACHE_PAGE_SIZE)

enum {
    UNREADABLE_PAGE = 7,
    MORE_THAN_FITS = 5000 /* pages */
};

/* Memory in which each byte follows from its address, and is never zero. */
static size_t round_trips;
static struct page_cache *cache;

static unsigned char byte_at(uint64_t address)
{
    return 1 + address % 251;
}

static void read_memory(void *source, struct memory_read *reads, size_t count)
{
    (void)source;
    round_trips++;
    assert_true(count >= 1 && count <= MEMORY_BATCH_MAX);
    for (struct memory_read *read = reads; read < reads + count; read++) {
        read->succeeded = read->address != PAGE(UNREADABLE_PAGE);
        for (size_t i = 0; read->succeeded && i < read->size; i++)
            ((unsigned char *)read->into)[i] = byte_at(read->address + i);
    }
}

static void start_afresh(void)
{
    if (cache)
        page_cache_destroy(cache);
    cache = page_cache_create(read_memory, NULL, 0);
    round_trips = 0;
}

static void assert_reads_right(uint64_t address, size_t size)
{
    static unsigned char bytes[PAGE(3)];
    assert_true(page_cache_read(cache, address, bytes, size));
    for (size_t i = 0; i < size; i++)
        assert_int_equal(bytes[i], byte_at(address + i));
}

TEST(reads_cross_pages_and_are_remembered)
{
    start_afresh();
    assert_reads_right(PAGE(1) - 3, PAGE(2) + 6);
    size_t before = round_trips;
    assert_reads_right(0, PAGE(3));
    assert_int_equal(round_trips, before);
}

TEST(an_unreadable_page_is_remembered_and_spares_its_neighbours)
{
    start_afresh();
    uint64_t word;
    assert_false(page_cache_read_word(cache, PAGE(UNREADABLE_PAGE), &word));
    assert_false(page_cache_read_word(cache, PAGE(UNREADABLE_PAGE) + 8, &word));
    assert_int_equal(round_trips, 1);
    assert_false(page_cache_read_word(cache, PAGE(UNREADABLE_PAGE) - 4, &word));
    assert_reads_right(PAGE(UNREADABLE_PAGE) - 8, 8);
    assert_reads_right(PAGE(UNREADABLE_PAGE + 1), 8);
}

TEST(strings_stop_at_the_capacity_and_at_unreadable_memory)
{
    start_afresh();
    char text[8];
    assert_true(page_cache_read_string(cache, PAGE(1) - 2, text, sizeof text));
    assert_int_equal(strlen(text), sizeof text - 1);
    assert_false(page_cache_read_string(cache, PAGE(UNREADABLE_PAGE) - 2, text, sizeof text));
    assert_int_equal(strlen(text), 2);
}

TEST(a_prefetch_is_one_round_trip)
{
    start_afresh();
    uint64_t addresses[MEMORY_BATCH_MAX];
    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        addresses[i] = PAGE(100 + i * 2049) + 40;
    page_cache_prefetch(cache, addresses, COUNT_OF(addresses));
    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        assert_reads_right(addresses[i], 8);
    assert_int_equal(round_trips, 1);
}

TEST(a_long_walk_reads_ahead)
{
    start_afresh();
    for (size_t i = 0; i < MORE_THAN_FITS; i++)
        assert_reads_right(PAGE(100 + i), 8);
    assert_true(round_trips >= 1 && round_trips <= MORE_THAN_FITS / 16);
}

TEST(scattered_reads_stay_right_as_pages_are_forgotten)
{
    start_afresh();
    unsigned seed = 1;
    for (size_t i = 0; i < MORE_THAN_FITS; i++) {
        uint64_t page = 100 + rand_r(&seed) % 1000 * 7919 + rand_r(&seed) % 3;
        assert_reads_right(PAGE(page + 1) - 8, 16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_cross_pages_and_are_remembered),
        cmocka_unit_test(an_unreadable_page_is_remembered_and_spares_its_neighbours),
        cmocka_unit_test(strings_stop_at_the_capacity_and_at_unreadable_memory),
        cmocka_unit_test(a_prefetch_is_one_round_trip),
        cmocka_unit_test(a_long_walk_reads_ahead),
        cmocka_unit_test(scattered_reads_stay_right_as_pages_are_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
