/* A section that is large enough to be inflated by a thread. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <cmocka.h>

#include "backtracer/symbols/bytes/inflater.h"

enum {
    SIZE = (12 << 20) + 1000,
    STRIDE = 50021
};

static uint8_t plain[SIZE];
static struct reader packed;

static int pack(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < SIZE; i++)
        plain[i] = (uint8_t)(i * 2654435761U >> 19);
    uLongf size = compressBound(SIZE);
    int fd = memfd_create("packed", 0);
    assert_int_equal(ftruncate(fd, (off_t)size), 0);
    uint8_t *file = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_int_equal(compress2(file, &size, plain, SIZE, Z_NO_COMPRESSION), Z_OK);
    packed = reader_over(file, size);
    return close(fd);
}

static size_t thread_count(void)
{
    struct stat tasks;
    assert_int_equal(stat("/proc/self/task", &tasks), 0);
    return tasks.st_nlink - 2;
}

static void assert_views(struct inflater *inflater, uint64_t offset)
{
    struct reader view = inflater_view(inflater, offset);
    assert_true(view.left >= 1 && view.left <= SIZE - offset);
    assert_true(memcmp(view.at, plain + offset, view.left) == 0);
}

static void forward_back_and_past_the_end(void **state)
{
    (void)state;
    struct inflater *inflater = inflater_create(COMPRESSION_ZLIB, packed, SIZE);
    for (uint64_t offset = 0; offset < SIZE; offset += STRIDE)
        assert_views(inflater, offset);
    assert_true(thread_count() > 1);
    assert_views(inflater, SIZE - 1);
    assert_true(inflater_view(inflater, SIZE).failed);
    assert_views(inflater, SIZE / 2);
    assert_views(inflater, 0);
    inflater_destroy(inflater);
}

static void a_cut_stream_fails_only_from_the_cut_on(void **state)
{
    (void)state;
    struct inflater *inflater =
        inflater_create(COMPRESSION_ZLIB, reader_over(packed.at, 10 << 20), SIZE);
    assert_views(inflater, 9 << 20);
    for (int i = 0; i < 20; i++)
        assert_true(inflater_view(inflater, 11 << 20).failed);
    inflater_destroy(inflater);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forward_back_and_past_the_end),
        cmocka_unit_test(a_cut_stream_fails_only_from_the_cut_on),
    };
    return cmocka_run_group_tests(tests, pack, NULL);
}
