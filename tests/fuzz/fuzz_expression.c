/* The input is a function's code with its tables, and also the text of a lead-up. */
#include "backtracer/symbols/dataflow/observation.h"
#include "backtracer/symbols/dataflow/switches.h"
#include "backtracer/symbols/expression/lead_up.h"
#include "tests/fuzz/fuzz.h"

enum {
    START = 0x1000,
    STEPS_ASKED = 12,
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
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
