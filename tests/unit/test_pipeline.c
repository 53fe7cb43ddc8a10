/* The pipeline on a target of a new kind: this very thread, reached with no /proc and no hook. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "backtracer/arch/arch.h"
#include "backtracer/pipeline.h"
#include "tests/unit/unit.h"

enum {
    DEPTH = 1500
};

static struct thread only_thread;
static uint64_t caller_sp, return_address;
static bool was_released;

/* Through a pipe, which fails where a load would fault, and which no sanitizer watches. */
static void read_memory(void *target, struct memory_read *reads, size_t count)
{
    (void)target;
    assert_false(was_released);
    for (struct memory_read *wanted = reads; wanted < reads + count; wanted++) {
        int ends[2];
        assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
        wanted->succeeded =
            syscall(SYS_write, ends[1], wanted->address, wanted->size) == (long)wanted->size &&
            read(ends[0], wanted->into, wanted->size) == (ssize_t)wanted->size;
        close(ends[0]);
        close(ends[1]);
    }
}

static int read_map(struct target *target, struct memory_map *map)
{
    (void)target;
    (void)map;
    return ENOENT;
}

static void list_threads(struct target *target, struct threads *threads)
{
    (void)target;
    *threads_add(threads) = only_thread;
}

static int open_file(struct target *target, const char *path)
{
    (void)target;
    assert_false(was_released);
    assert_int_not_equal(strncmp(path, "/proc", strlen("/proc")), 0);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static void release(void *owner)
{
    (void)owner;
    was_released = true;
}

/* The thread is described as its caller will be once this returns. */
__attribute__((noinline)) static void examine(void)
{
    only_thread = (struct thread){.tid = 7, .name = "only"};
    registers_set(&only_thread.registers, arch.pc, (uintptr_t)__builtin_return_address(0));
    registers_set(&only_thread.registers, arch.sp, (uintptr_t)__builtin_dwarf_cfa());
    registers_set(&only_thread.registers, arch.fp, *(uintptr_t *)__builtin_frame_address(0));

    static const struct target_ops ops = {read_memory, read_map, list_threads, open_file};
    struct target target = {&ops,
                            {EVENT_DUMP},
                            .pid = 7,
                            .program_headers = getauxval(AT_PHDR),
                            .executable_name = getauxval(AT_EXECFN)};
    CLEANUP(pipeline_deinit) struct pipeline pipeline;
    pipeline_init(&pipeline, &target);
    pipeline.options.symbolicate = SYMBOLICATE_FAST;
    pipeline.options.max_memory = OPTION_UNLIMITED;
    pipeline.needs = pipeline.options;
    pipeline.release = release;
    assert_null(pipeline_run(&pipeline));
    assert_true(was_released);

    const struct machine_stack *found = &pipeline.snapshot.selected[0].stack;
    assert_true(found->count > DEPTH);
    struct registers caller = machine_stack_registers(found, 1);
    assert_int_equal(caller.values[arch.pc], return_address);
    assert_int_equal(caller.values[arch.sp], caller_sp);
    assert_int_equal(machine_stack_registers(found, DEPTH).known, REGISTER_BIT(arch.pc));

    const struct stack *shown = &pipeline.report.threads[0]->stack;
    assert_string_equal(frame_call(&shown->frames[DEPTH])->function, "descend");
}

__attribute__((noinline)) static void descend(int depth)
{
    caller_sp = (uintptr_t)__builtin_dwarf_cfa();
    return_address = (uintptr_t)__builtin_return_address(0);
    if (depth)
        descend(depth - 1);
    else
        examine();
    __asm__ volatile(""); /* or these would be jumps */
}

TEST(frames_keep_their_registers_and_names_come_after_the_release)
{
    descend(DEPTH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_keep_their_registers_and_names_come_after_the_release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
