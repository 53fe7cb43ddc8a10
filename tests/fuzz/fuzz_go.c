/* The input is a Go program's image, both as it lies in memory with its heap and as a file. */
#include "backtracer/arch/arch.h"
#include "backtracer/symbols/go/loaded_file.h"
#include "backtracer/target/go/last_words.h"
#include "backtracer/unwind/go_frames.h"
#include "tests/fuzz/fake_target.h"

/* As go_seeds.py places them. */
enum {
    CODE = FAKE_BASE + 0x100,
    CODE_SIZE = 0x100,
    STACKS = FAKE_BASE + 0xe00,
    STACK_SIZE = 0x100,
    CALLS_MAX = 8,
};

static void describe(const struct go_table *table, uint64_t pc)
{
    struct go_function function;
    struct go_call call;
    if (!go_table_function(table, pc, &function))
        return;
    REQUIRE(pc - function.entry < function.end - function.entry);
    for (int i = 0; pc && i < CALLS_MAX; i++) {
        pc = go_table_call(table, &function, pc, &call);
        fuzz_touch(call.function);
        fuzz_touch(call.file);
    }
}

static void read_as_process(const uint8_t *data, size_t size)
{
    struct fake_target fake = fake_target_over(data, size);
    CLEANUP(process_deinit) struct process process;
    CLEANUP(arena_deinit) struct arena arena = {0};
    process_init(&process, &fake.target);
    for (uint64_t pc = CODE + 8; pc < CODE + CODE_SIZE; pc += 16) {
        struct go_code code;
        if (!go_code_at(&process, pc, &code))
            continue;
        describe(&code.module->table, pc);
        uint64_t sp = STACKS + pc / 16 % 2 * STACK_SIZE;
        struct unwind_cursor frame = {.kind = SITE_RETURN};
        registers_set(&frame.registers, arch.pc, pc);
        registers_set(&frame.registers, arch.sp, sp);
        registers_set(&frame.registers, arch.fp, sp);
        struct unwind_cursor caller = frame;
        go_frames_step(&process, &frame, &caller);
        fuzz_touch(go_panic_message(code.module, sp, &arena));
        fuzz_touch(go_throw_message(code.module, (struct span){sp, STACK_SIZE}, &arena));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_as_process(data, size);
    AUTO_FREE uint8_t *bytes = fuzz_copy(data, size);
    struct elf_file file = {.bytes = bytes, .size = size};
    CLEANUP(loaded_file_close) struct loaded_file loaded = {0};
    struct go_table table;
    if (loaded_file_open(&loaded, &file) && go_table_find(&table, loaded.memory, &loaded.image))
        describe(&table, CODE + 8);
    return 0;
}
