/* Which pages of a crashed process are taken from its memory file, and which from its hook. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "backtracer/target/process.h"

enum {
    FROM_FILE = 0,
    FROM_HOOK = 1,
    HOOK_CODE = 0x1000,
    MEMORY_SIZE = 0x10000
};

static int zeros;

static void read_by_hook(void *target, struct memory_read *reads, size_t count)
{
    (void)target;
    for (size_t i = 0; i < count; i++) {
        memset(reads[i].into, FROM_HOOK, reads[i].size);
        reads[i].succeeded = true;
    }
}

static int read_map(struct target *target, struct memory_map *map)
{
    (void)target;
    char text[] = "1000-2000 r-xp 00000000 08:01 11 /lib/libinquest.so\n"
                  "3000-4000 r--p 00000000 08:01 12 /lib/libc.so.6\n"
                  "5000-6000 rw-p 00000000 00:00 0 [heap]\n"
                  "7000-8000 r--p 00000000 00:35 13 /mnt/nfs/table\n"
                  "9000-a000 rw-s 00000000 08:01 14 /var/shared\n"
                  "b000-c000 ---p 00000000 00:00 0\n";
    memory_map_parse(map, text);
    return 0;
}

static int memory_file(struct target *target)
{
    (void)target;
    return zeros;
}

static int source_of(uint64_t address)
{
    static const struct target_ops ops = {read_by_hook, read_map, .memory_file = memory_file};
    struct target target = {.ops = &ops, .hook.code = HOOK_CODE};
    struct process process;
    process_init(&process, &target);
    uint8_t byte = UINT8_MAX;
    assert_true(page_cache_read(process.memory, address, &byte, 1));
    process_deinit(&process);
    return byte;
}

static void private_memory_and_files_beside_the_hook_take_no_round_trip(void **state)
{
    (void)state;
    assert_int_equal(source_of(0x3000), FROM_FILE);
    assert_int_equal(source_of(0x5000), FROM_FILE);
}

static void another_file_system_is_left_to_the_hook_since_it_may_hang(void **state)
{
    (void)state;
    assert_int_equal(source_of(0x7000), FROM_HOOK);
}

static void shared_and_protected_pages_are_left_to_the_hook(void **state)
{
    (void)state;
    assert_int_equal(source_of(0x9000), FROM_HOOK);
    assert_int_equal(source_of(0xb000), FROM_HOOK);
}

int main(void)
{
    zeros = memfd_create("memory", 0);
    if (ftruncate(zeros, MEMORY_SIZE) != 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(private_memory_and_files_beside_the_hook_take_no_round_trip),
        cmocka_unit_test(another_file_system_is_left_to_the_hook_since_it_may_hang),
        cmocka_unit_test(shared_and_protected_pages_are_left_to_the_hook),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
