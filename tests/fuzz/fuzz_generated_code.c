/* The input is, in turn, each thing that a JIT publishes: records, an object and a perf map. */
#include "backtracer/arch/arch.h"
#include "backtracer/target/jit/eh_records.h"
#include "backtracer/target/jit/gdb_objects.h"
#include "backtracer/target/jit/perf_map.h"
#include "backtracer/unwind/cfi_table.h"
#include "tests/fuzz/fake_target.h"

static void try_records(struct process *process, const uint8_t *data, size_t size)
{
    struct eh_records records;
    if (!eh_records_measure(process->memory, FAKE_BASE, &(size_t){1000}, &records))
        return;
    struct registers frame = {0}, caller;
    for (int number = 0; number < REGISTER_COUNT; number++)
        registers_set(&frame, number, FAKE_BASE);
    for (enum cfi_format format = CFI_EH_FRAME; format <= CFI_DEBUG_FRAME; format++) {
        struct cfi_table table = cfi_table_open(format, data, size, FAKE_BASE);
        uint64_t middle = records.code.address + records.code.size / 2;
        if (cfi_table_step(&table, process->memory, middle, &frame, &caller) == STEP_FOUND_CALLER)
            REQUIRE(registers_has(&caller, arch.pc) && !(caller.known & arch.scratch));
        cfi_table_close(&table);
    }
}

static void try_object(struct process *process, size_t size)
{
    struct gdb_file file = gdb_file_open(process, &(struct gdb_object){{FAKE_BASE, size}});
    const Elf64_Shdr *text = elf64_getshdr(gdb_file_section(&file, ".text"));
    const char *name = gdb_file_function_at(&file, text ? text->sh_addr : 0);
    if (name)
        fuzz_touch(name);
    gdb_file_close(&file);
}

static void try_perf_map(const uint8_t *data, size_t size)
{
    FILE *map = fmemopen((void *)data, size, "r");
    REQUIRE(map != NULL);
    for (struct perf_map_entry entry; perf_map_next(map, &entry);)
        REQUIRE(!entry.code.size || (*entry.name && !strchr(entry.name, '\n')));
    fclose(map);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct fake_target fake = fake_target_over(data, size);
    CLEANUP(process_deinit) struct process process;
    process_init(&process, &fake.target);
    try_records(&process, data, size);
    try_object(&process, size);
    try_perf_map(data, size);
    return 0;
}
