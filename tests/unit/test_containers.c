#include <errno.h>
#include <sys/mman.h>

#include "backtracer/base/address_table.h"
#include "backtracer/base/arena.h"
#include "backtracer/base/buffer.h"
#include "tests/unit/unit.h"

TEST(arena_allocations_are_zeroed_aligned_and_apart)
{
    const size_t sizes[] = {1, 7, 30000, 5000, 1 << 20, 3, 32768, 8};
    unsigned char *blocks[COUNT_OF(sizes)];
    CLEANUP(arena_deinit) struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        blocks[i] = arena_alloc(&arena, sizes[i]);
        assert_int_equal((uintptr_t)blocks[i] % sizeof(uint64_t), 0);
        assert_int_equal(blocks[i][0] | blocks[i][sizes[i] - 1], 0);
        memset(blocks[i], (int)i + 1, sizes[i]);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(blocks[i][0], i + 1);
        assert_int_equal(blocks[i][sizes[i] - 1], i + 1);
    }
}

TEST(arena_strings)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    const char unterminated[4] = {'n', 'a', 'm', 'e'};
    assert_string_equal(arena_substring(&arena, unterminated, sizeof unterminated), "name");
    assert_string_equal(arena_substring(&arena, "ab", 16), "ab");
    assert_null(arena_string(&arena, NULL));
    assert_string_equal(arena_format(&arena, "%s+%#x", "libc", 26), "libc+0x1a");
    assert_int_equal(strlen(arena_format(&arena, "%50000d", 1)), 50000);
}

TEST(buffer_formats_text_of_every_length)
{
    for (int width = 1; width < 600; width++) {
        AUTO_BUFFER struct buffer buffer = {0};
        buffer_add(&buffer, "<");
        buffer_format(&buffer, "%*d", width, 7);
        assert_int_equal(buffer.length, width + 1);
        assert_string_equal(buffer_text(&buffer) + width, "7");
    }
}

TEST(buffer_is_always_terminated)
{
    AUTO_BUFFER struct buffer buffer = {0};
    buffer_truncate(&buffer, 0);
    assert_string_equal(buffer_text(&buffer), "");
    buffer_append(&buffer, "abcdef", 4);
    assert_string_equal(buffer_text(&buffer), "abcd");
    buffer_truncate(&buffer, 2);
    assert_string_equal(buffer_text(&buffer), "ab");
}

TEST(buffer_reads_up_to_its_limit)
{
    AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
    assert_int_equal(ftruncate(fd, 40000), 0);
    AUTO_BUFFER struct buffer buffer = {0};
    assert_int_equal(buffer_read(&buffer, fd, 40000), 0);
    assert_int_equal(buffer.length, 40000);
    lseek(fd, 0, SEEK_SET);
    assert_int_equal(buffer_read(&buffer, fd, 39999), EFBIG);
    assert_int_equal(buffer_read(&buffer, -1, 1), EBADF);
}

TEST(address_table_keeps_every_key_as_it_grows)
{
    static char values[5000];
    CLEANUP(address_table_deinit) struct address_table table = {0};
    assert_null(address_table_get(&table, 0));
    for (uint64_t i = 0; i < COUNT_OF(values); i++)
        address_table_put(&table, i << 23, &values[i]);
    for (uint64_t i = 0; i < COUNT_OF(values); i++) {
        assert_ptr_equal(address_table_get(&table, i << 23), &values[i]);
        assert_null(address_table_get(&table, (i << 23) + 1));
    }
}

TEST(address_table_replaces_a_value)
{
    char first, second;
    CLEANUP(address_table_deinit) struct address_table table = {0};
    address_table_put(&table, UINT64_MAX, &first);
    address_table_put(&table, UINT64_MAX, &second);
    assert_ptr_equal(address_table_get(&table, UINT64_MAX), &second);
    assert_int_equal(table.count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_allocations_are_zeroed_aligned_and_apart),
        cmocka_unit_test(arena_strings),
        cmocka_unit_test(buffer_formats_text_of_every_length),
        cmocka_unit_test(buffer_is_always_terminated),
        cmocka_unit_test(buffer_reads_up_to_its_limit),
        cmocka_unit_test(address_table_keeps_every_key_as_it_grows),
        cmocka_unit_test(address_table_replaces_a_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
