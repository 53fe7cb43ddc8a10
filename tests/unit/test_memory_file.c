/* Which pages of a process come from its memory file. The target's own `read` refuses them all. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "backtracer/base/macros.h"
#include "backtracer/target/process.h"

enum {
    READABLE,
    GUARD,
    SHARED,
    GONE, /* since the map was read */
    KINDS
};

static uint64_t pages[KINDS];
static int own_memory;
static size_t refusals;

static void refuse(void *target, struct memory_read *reads, size_t count)
{
    (void)target;
    refusals += count;
    for (size_t i = 0; i < count; i++)
        reads[i].succeeded = false;
}

static int read_map(struct target *target, struct memory_map *map)
{
    (void)target;
    for (size_t kind = 0; kind < KINDS; kind++)
        memory_map_append(map,
                          (struct mapping){pages[kind], pages[kind] + getpagesize(), .path = "",
                                           .readable = kind != GUARD, .shared = kind == SHARED});
    return 0;
}

static int memory_file(struct target *target)
{
    (void)target;
    return own_memory;
}

static void only_private_readable_pages_do(void **state)
{
    (void)state;
    size_t size = getpagesize();
    char *all =
        mmap(NULL, KINDS * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(all, 'x', KINDS * size);
    for (size_t kind = 0; kind < KINDS; kind++)
        pages[kind] = (uintptr_t)all + kind * size;
    own_memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    assert_true(own_memory >= 0);
    static const struct target_ops ops = {refuse, read_map, .memory_file = memory_file};
    struct target target = {&ops};
    CLEANUP(process_deinit) struct process process;
    process_init(&process, &target);
    mprotect(all + GUARD * size, size, PROT_NONE);
    munmap(all + GONE * size, size);

    /* In one batch, which runs on into the guard. */
    page_cache_prefetch(process.memory, pages, GUARD + 1);
    for (size_t kind = KINDS; kind-- > 0;) {
        char byte = 0;
        assert_int_equal(page_cache_read(process.memory, pages[kind], &byte, 1), kind == READABLE);
        assert_int_equal(byte, kind == READABLE ? 'x' : 0);
    }
    assert_int_equal(refusals, KINDS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_private_readable_pages_do)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
