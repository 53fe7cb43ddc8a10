/* The rule, against address spaces that a test cannot arrange for real. */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/disclosure.h"
#include "tests/unit/unit.h"

static const char map_text[] = "00400000-00a00000 r-xp 00000000 08:01 7 /usr/bin/python3\n"
                               "555555554000-555555558000 r--p 00000000 08:01 8 /bin/orders\n"
                               "600000000000-640000000000 ---p 00000000 00:00 0\n"
                               "7f1280000000-7f1280200000 rw-p 00000000 00:00 0\n"
                               "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0\n";

static bool shows_with(const char *map, uint64_t value)
{
    CLEANUP(report_deinit) struct report report = {.pid = 0x6261};
    struct snapshot snapshot = {.has_whole_map = *map};
    struct inspection inspection = {&snapshot, &snapshot.process, &(struct options){0}, &report};
    AUTO_FREE char *text = alloc_string(map);
    memory_map_parse(&snapshot.process.map, text);
    struct verdict verdict = disclosure_of_value(&inspection, value);
    assert_true(verdict.is_shown == !verdict.description);
    memory_map_deinit(&snapshot.process.map);
    return verdict.is_shown;
}

static bool shows(uint64_t value)
{
    return shows_with(map_text, value);
}

TEST(text_is_no_address_where_it_could_hardly_miss)
{
    assert_false(shows(0x636261));
    assert_true(shows(0x636208));
    assert_false(shows(0x616263646566));
    assert_true(shows(0x602000000010));
    assert_true(shows(0x555555556261));
}

TEST(near_is_further_among_the_libraries)
{
    assert_true(shows(0xa00008));
    assert_false(shows(0xa20008));
    assert_true(shows(0x7f127d000008));
    assert_false(shows(0x7f1240000008));
    assert_false(shows(0x7f0000000008));
    assert_false(shows(0xffffffffe41b079c));
}

TEST(a_string_that_ran_over_a_pointer_is_not_near)
{
    assert_false(shows(0x7f127e636261));
    assert_false(shows(0x7f1280636261));
    assert_false(shows(0x7f1281006261));
}

TEST(with_nothing_known_only_numbers_and_poison_show)
{
    assert_true(shows_with("", 8));
    assert_true(shows_with("", 0xdeadbeef));
    assert_false(shows_with("", 0x7f1280000008));
}

TEST(the_pid_shows_although_it_reads_as_text)
{
    assert_true(shows(0x6261));
    assert_false(shows(0x6262));
}

TEST(a_zeroed_verdict_withholds)
{
    AUTO_BUFFER struct buffer text = {0};
    verdict_format(&text, &(struct verdict){0}, 0x636261);
    assert_string_equal(text.bytes, "<a value that was not examined>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_no_address_where_it_could_hardly_miss),
        cmocka_unit_test(near_is_further_among_the_libraries),
        cmocka_unit_test(a_string_that_ran_over_a_pointer_is_not_near),
        cmocka_unit_test(with_nothing_known_only_numbers_and_poison_show),
        cmocka_unit_test(the_pid_shows_although_it_reads_as_text),
        cmocka_unit_test(a_zeroed_verdict_withholds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
