/*
 * The input is a function's code with its tables, and also the text of a lead-up. If it is an ELF
 * file, some of its instructions are named from its DWARF instead.
 */
#include <sanitizer/lsan_interface.h>

#include "backtracer/symbols/dataflow/observation.h"
#include "backtracer/symbols/dataflow/switches.h"
#include "backtracer/symbols/expression/expression_lookup.h"
#include "backtracer/symbols/expression/lead_up.h"
#include "tests/fuzz/fuzz.h"

enum {
    START = 0x1000,
    STEPS_ASKED = 12,
    QUESTIONS = 8,
    SLACK = 64, /* zeros, where libdw would otherwise read a little past a section that is cut */
};

static bool read_constant(const void *source, uint64_t address, void *into, size_t size)
{
    struct reader rest = *(const struct reader *)source;
    reader_take(&rest, address - START);
    struct reader bytes = reader_take(&rest, size);
    return bytes.left && memcpy(into, bytes.at, size);
}

static void follow_addresses(const struct code *code, const struct registers *registers,
                             struct arena *arena)
{
    CLEANUP(trace_deinit) struct trace trace = {code, arena};
    code_only_tail_call(code);
    for (int step = MAX(0, code->instruction_count - STEPS_ASKED); step < code->instruction_count;
         step++) {
        struct observation seen = {&trace, step, registers, trace_address(&trace, step, 0)};
        struct sum sum = seen.address;
        for (int i = 0; i < 4 && trace_expand(&trace, &sum); i++) {
            uint64_t value;
            REQUIRE(sum_equals(&sum, &sum));
            observation_solve(&seen, &sum, &value);
        }
        if (trace.loads)
            trace_is_overwritten(&trace, trace.loads, step);
    }
}

static bool follow_lead_up(const char *text, struct arena *arena)
{
    struct question question = {.lead_up = text};
    struct lead_up lead_up;
    if (!lead_up_read(&question, &lead_up, arena))
        return false;
    code_step_at(&lead_up.code, question.offset);
    follow_addresses(&lead_up.code, &question.registers, arena);
    return true;
}

/* The file's entry point says where to ask. */
static void name_operands(const struct elf_file *file, struct arena *arena)
{
    struct results results = {-1};
    struct debug_search search = {&(struct report_image){.path = ""}, "", &results,
                                  .cached = &(struct cache_entry){0}};
    struct source_lookup source = {&search, file};
    source_lookup_open(&source);
    CLEANUP(call_survey_deinit)
    struct call_survey survey = {symbol_table_of(file, SHT_SYMTAB), &(struct address_list){0},
                                 .results = &results, .image_file = file, .source = &source};
    struct expression_lookup lookup = {file, file, survey.table, &source, &survey};
    for (uint64_t i = 0; i < QUESTIONS; i++) {
        struct question question = {.offset =
                                        elf64_getehdr(file->elf)->e_entry % INT64_MAX + 4 * i};
        for (; question.operand < FAULT_ARGUMENT; question.operand++) {
            struct answer answer = expression_lookup_answer(&lookup, question, arena);
            fuzz_touch(answer.expression);
            fuzz_touch(answer.subject);
        }
    }
    source_lookup_close(&source);
    char *view = source.file->view ? elf_rawfile(source.file->view, NULL) : NULL;
    dwarf_end(source.file->handle);
    elf_end(source.file->view);
    free(view);
    free(source.file->map.units);
    free(source.file);
    address_table_deinit(&source.units);
    arena_deinit(&source.arena);
    buffer_deinit(&results.bytes);
}

static bool name_in_file(const uint8_t *data, size_t size, struct arena *arena)
{
    if (size < SELFMAG || memcmp(data, ELFMAG, SELFMAG) != 0)
        return false;
    AUTO_FREE void *bytes = memcpy(alloc_zeroed(size + SLACK, 1), data, size);
    CLEANUP(elf_file_close) struct elf_file file = {0};
    if (elf_file_open_part(&file, reader_over(bytes, size), "input") || !elf_file_has_dwarf(&file))
        return true;
    __lsan_disable(); /* a worker releases the rest by exiting */
    name_operands(&file, arena);
    __lsan_enable();
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    if (name_in_file(data, size, &arena))
        return 0;
    AUTO_FREE char *text = fuzz_text(data, size);
    follow_lead_up(text, &arena);

    struct code_range range = {START, reader_over(data, size)};
    struct code code;
    if (!code_decode(&code, &range, 1, &arena))
        return 0;
    switches_link(&code, read_constant, &range.bytes, &arena);
    struct question question = {.offset = START + size - 1, .registers.known = UINT32_MAX};
    follow_addresses(&code, &question.registers, &arena);
    REQUIRE(follow_lead_up(lead_up_write(&question, &code, START + size, &arena), &arena));
    return 0;
}
