/*
 * The input is a DWARF expression, and serves as the process's memory too. Its unit has a function
 * with a frame base, a variable and some base types, at offsets that one byte reaches.
 */
#include <dwarf.h>

#include "backtracer/arch/arch.h"
#include "backtracer/symbols/variables/locate.h"
#include "tests/fuzz/fuzz.h"

enum {
    FUNCTION_OFFSET = 12,
    VARIABLE_OFFSET = 15,
};

/* clang-format off */
static uint8_t abbreviations[] = {
    1, DW_TAG_compile_unit, 1, 0, 0,
    2, DW_TAG_subprogram, 0, DW_AT_frame_base, DW_FORM_exprloc, 0, 0,
    3, DW_TAG_variable, 0, DW_AT_location, DW_FORM_exprloc, 0, 0,
    4, DW_TAG_base_type, 0, DW_AT_byte_size, DW_FORM_data1, DW_AT_encoding, DW_FORM_data1, 0, 0,
    0,
};
static uint8_t entries[] = {
    0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 8,
    1,
    2, 1, DW_OP_call_frame_cfa,
    3, 6, DW_OP_implicit_pointer, VARIABLE_OFFSET, 0, 0, 0, 0,
    3, 3, DW_OP_implicit_value, 1, 7,
    4, 1, DW_ATE_signed_char, 4, 4, DW_ATE_signed, 4, 8, DW_ATE_unsigned, 4, 16, DW_ATE_signed,
    4, 4, DW_ATE_float, 4, 8, DW_ATE_float, 4, 16, DW_ATE_float, 4, 99, DW_ATE_unsigned,
    0,
};
/* clang-format on */

static struct reader input;
static struct source_unit unit;
static struct scope function;
static struct page_cache *memory;

static void read_memory(void *source, struct memory_read *reads, size_t count)
{
    (void)source;
    for (size_t i = 0; i < count; i++) {
        reads[i].succeeded = reads[i].address / CACHE_PAGE_SIZE % 2 == 0;
        memset(reads[i].into, 0, reads[i].size);
        memcpy(reads[i].into, input.at, MIN(input.left, reads[i].size));
    }
}

/* A caller's expression may ask for its own entry values, without end. */
static bool find_passed(struct evaluation evaluation, struct passed passed, struct operand *value)
{
    struct reader expression = input;
    struct place place;
    reader_take(&expression, passed.register_number);
    enum outcome outcome = evaluate_place(evaluation, &expression, &place);
    *value = place.number;
    return outcome == OUTCOME_FOUND && (place.kind == PLACE_MEMORY || place.kind == PLACE_NUMBER);
}

static void set_up(void)
{
    elf_version(EV_CURRENT);
    entries[0] = sizeof entries - sizeof(uint32_t);
    struct dwarf_file *file = dwarf_file_create();
    file->sections[SECTION_INFO] = section_over(reader_over(entries, sizeof entries));
    file->sections[SECTION_ABBREV] = section_over(reader_over(abbreviations, sizeof abbreviations));
    REQUIRE(unit_map_reach(&file->map, 0));
    REQUIRE(dwarf_file_root(file, file->map.units, UNIT_WHOLE, &unit.root));
    unit.tree.root = unit.root;
    REQUIRE(dwarf_entry_in_unit(&unit.root, FUNCTION_OFFSET, &function.entry));
    memory = page_cache_create(read_memory, NULL, 1);
}

static void touch(const struct value *value)
{
    for (size_t i = 0; !value->is_in_memory && i < value->size; i++)
        REQUIRE(!(value->bytes[i] & ~value->known[i]));
    for (size_t i = 0; i < value->pointer_count; i++)
        touch(&value->pointers[i].referent);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct vector_registers vectors = {{1, 2, 3}};
    static const uint64_t sizes[] = {0, 1, 8, 24, UINT64_MAX};
    if (!memory)
        set_up();
    AUTO_FREE uint8_t *bytes = fuzz_copy(data, size);
    input = reader_over(bytes, size);
    page_cache_forget(memory, 0, UINT64_MAX);

    struct evaluation_frame frame = {.vectors = &vectors,
                                     .cfa = 64,
                                     .thread_block = 128,
                                     .thread_segment = {64, 256},
                                     .unit = &unit,
                                     .scope = &function,
                                     .find_passed = find_passed};
    for (int number = 0; number <= arch.pc; number += 2)
        registers_set(&frame.registers, number, -(uint64_t)number << number);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        CLEANUP(arena_deinit) struct arena arena = {0};
        size_t steps_left = EVALUATION_STEPS / 16;
        struct evaluation evaluation = {&frame, memory, &steps_left};
        struct value value;
        if (locate_by_expression(evaluation, input, sizes[i], &arena, &value) == OUTCOME_FOUND)
            touch(&value);
    }
    return 0;
}
