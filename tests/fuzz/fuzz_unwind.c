/* The input is a loaded program with its unwind tables, and its last bytes are the stack. */
#include "backtracer/arch/arch.h"
#include "backtracer/unwind/unwinder.h"
#include "tests/fuzz/fake_target.h"

enum {
    STACK_SIZE = 256,
    FRAMES_MAX = 64
};

static void walk(struct process *process, enum option_unwind mode, uint64_t pc, uint64_t sp)
{
    struct registers registers = {0};
    for (size_t i = 0; i < arch.shown_register_count; i++)
        registers_set(&registers, arch.shown_registers[i].number, sp + 2 * sizeof sp);
    registers_set(&registers, arch.pc, pc);
    registers_set(&registers, arch.sp, sp);

    struct unwinder *unwinder = unwinder_create(process, mode);
    struct unwind_cursor cursor;
    unwinder_start(unwinder, &registers, &cursor);
    for (int i = 0; i < FRAMES_MAX && unwinder_step(unwinder, &cursor) == STEP_FOUND_CALLER; i++) {
        REQUIRE(registers_has(&cursor.registers, arch.pc));
        REQUIRE(mode != UNWIND_PRECISE || cursor.trust != TRUST_SCAN);
    }
    unwinder_destroy(unwinder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < STACK_SIZE)
        return 0;
    struct fake_target fake = fake_target_over(data, size);
    CLEANUP(process_deinit) struct process process;
    process_init(&process, &fake.target);
    const struct image *program = process_program(&process);
    uint64_t pc = FAKE_BASE + (program ? program->header.e_entry : 0);
    uint64_t sp = FAKE_BASE + (size - STACK_SIZE) / sizeof pc * sizeof pc;
    for (enum option_unwind mode = UNWIND_AUTO; mode <= UNWIND_FAST; mode++)
        walk(&process, mode, pc, sp);
    return 0;
}
