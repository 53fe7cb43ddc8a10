#include "backtracer/target/memory/memory_map.h"
#include "tests/unit/unit.h"

#define AUTO_MAP CLEANUP(memory_map_deinit)

TEST(fields)
{
    char text[] = "55d0c000-55d0d000 r-xp 00002000 fe:01 4198        /usr/bin/orders\n"
                  "55d0d000-55d0e000 -w-s 00000000 00:00 0 \n"
                  "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0   [vsyscall]";
    AUTO_MAP struct memory_map map = {0};
    memory_map_parse(&map, text);
    memset(text, 0, sizeof text);

    assert_int_equal(map.count, 3);
    const struct mapping *code = &map.mappings[0], *data = &map.mappings[1];
    assert_int_equal(code->start, 0x55d0c000);
    assert_int_equal(code->end, 0x55d0d000);
    assert_int_equal(code->file_offset, 0x2000);
    assert_int_equal(code->inode, 4198);
    assert_string_equal(code->path, "/usr/bin/orders");
    assert_true(code->readable && !code->writable && code->executable && !code->shared);
    assert_true(!data->readable && data->writable && !data->executable && data->shared);
    assert_string_equal(data->path, "");
    assert_int_equal(map.mappings[2].start, 0xffffffffff600000);
    assert_string_equal(map.mappings[2].path, "[vsyscall]");
}

TEST(awkward_paths)
{
    char text[] = "1000-2000 r--p 0 0:0 1 /opt/my app/lib.so (deleted)\n"
                  "2000-3000 r--p 0 0:0 2 /tmp/two\\012lines\\n\n";
    AUTO_MAP struct memory_map map = {0};
    memory_map_parse(&map, text);
    assert_string_equal(map.mappings[0].path, "/opt/my app/lib.so");
    assert_true(map.mappings[0].deleted);
    assert_string_equal(map.mappings[1].path, "/tmp/two\nlines\\n");
    assert_false(map.mappings[1].deleted);
}

TEST(senseless_lines_are_passed_over)
{
    char text[] = "not a mapping\n\n"
                  "3000-4000 r--p 0 0:0 0 first\n"
                  "3800-5000 r--p 0 0:0 0 overlaps\n"
                  "1000-2000 r--p 0 0:0 0 out of order\n"
                  "6000-5000 r--p 0 0:0 0 backwards\n"
                  "6000-7000 r- 0 0:0 0 short flags\n"
                  "7000-8000 r--p 0 0:0 0 second\n"
                  "8000-9000 r--p 0";
    AUTO_MAP struct memory_map map = {0};
    memory_map_parse(&map, text);
    assert_int_equal(map.count, 2);
    assert_string_equal(map.mappings[0].path, "first");
    assert_string_equal(map.mappings[1].path, "second");
}

TEST(lookup_at_the_edges)
{
    AUTO_MAP struct memory_map map = {0};
    assert_null(memory_map_find(&map, 0));
    char text[] = "1000-2000 r--p 0 0:0 0\n2000-3000 r--p 0 0:0 0\n5000-6000 r--p 0 0:0 0\n";
    memory_map_parse(&map, text);
    assert_null(memory_map_find(&map, 0xfff));
    assert_ptr_equal(memory_map_find(&map, 0x1fff), &map.mappings[0]);
    assert_ptr_equal(memory_map_find(&map, 0x2000), &map.mappings[1]);
    assert_null(memory_map_find(&map, 0x3000));
    assert_int_equal(memory_map_search(&map, 0x3000), 2);
    assert_int_equal(memory_map_search(&map, UINT64_MAX), 3);
}

TEST(hidden_guards_become_mappings)
{
    AUTO_MAP struct memory_map map = {0};
    char text[] = "1000-2000 ---p 0 0:0 0\n2000-c000 rw-p 0 0:0 0\nc000-f000 rw-p 0 0:0 7 file\n";
    memory_map_parse(&map, text);
    struct guarded_span spans[] = {
        {0x6000, 0x8000, 0xa000}, {0x3000, 0x4000, 0x6000},
        {0x1000, 0x2000, 0x3000}, /* a guard that /proc shows */
        {0x5000, 0x6000, 0x7000}, /* overlaps another */
        {0xb000, 0xa000, 0x9000}, /* runs backwards */
        {0xc000, 0xd000, 0xe000}, /* in a file */
    };
    memory_map_add_guards(&map, spans, COUNT_OF(spans));
    static const struct mapping expected[] = {
        {0x1000, 0x2000},
        {0x2000, 0x3000, .readable = true, .may_hide_guards = true},
        {0x3000, 0x4000, .is_hidden_guard = true},
        {0x4000, 0x6000, .readable = true},
        {0x6000, 0x8000, .is_hidden_guard = true},
        {0x8000, 0xa000, .readable = true},
        {0xa000, 0xc000, .readable = true, .may_hide_guards = true},
        {0xc000, 0xf000, .readable = true},
    };
    assert_int_equal(map.count, COUNT_OF(expected));
    for (size_t i = 0; i < map.count; i++) {
        assert_int_equal(map.mappings[i].start, expected[i].start);
        assert_int_equal(map.mappings[i].end, expected[i].end);
        assert_int_equal(map.mappings[i].readable, expected[i].readable);
        assert_int_equal(map.mappings[i].is_hidden_guard, expected[i].is_hidden_guard);
        assert_int_equal(map.mappings[i].may_hide_guards, expected[i].may_hide_guards);
    }
    assert_string_equal(map.mappings[7].path, "file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields),
        cmocka_unit_test(awkward_paths),
        cmocka_unit_test(senseless_lines_are_passed_over),
        cmocka_unit_test(lookup_at_the_edges),
        cmocka_unit_test(hidden_guards_become_mappings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
