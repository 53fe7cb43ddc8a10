#include "backtracer/inspect/cause/passed_constants.h"

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/cause/loaded_code.h"
#include "backtracer/symbols/dataflow/trace.h"

enum {
    WHOLE_FUNCTION_MAX = 4096
};

static uint64_t constant_at(struct trace *trace, int step, int argument)
{
    struct sum value = trace_register(trace, step, 0, flow_arguments[argument]);
    return sum_is_constant(&value) ? (uint64_t)value.offset : 0;
}

void passed_constants_of_frame(const struct evidence *evidence, size_t number,
                               uint64_t arguments[FLOW_ARGUMENTS])
{
    const struct image *image = clues_image(evidence, number);
    uint64_t call = clues_instruction(evidence, number);
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct code code;
    CLEANUP(trace_deinit) struct trace trace = {&code, &arena};
    int step = image && loaded_code_decode(evidence->process, call, CODE_SIZE_MAX, &code, &arena)
                   ? code_step_at(&code, call - image->bias)
                   : NO_STEP;
    bool is_call = step != NO_STEP && code.steps[step].control == FLOW_CALL;
    for (int i = 0; i < FLOW_ARGUMENTS; i++)
        arguments[i] = is_call ? constant_at(&trace, step, i) : 0;
}

void passed_constants_add_addresses(struct process *process, uint64_t address,
                                    enum flow_control where, struct frame_words *words)
{
    const struct image *image = process_image_at(process, address);
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct code code;
    CLEANUP(trace_deinit) struct trace trace = {&code, &arena};
    if (!image || !loaded_code_decode(process, address, WHOLE_FUNCTION_MAX, &code, &arena))
        return;
    for (int step = 0; step < code.instruction_count; step++) {
        for (int i = 0; i < FLOW_ARGUMENTS && code.steps[step].control == where; i++) {
            uint64_t value = constant_at(&trace, step, i);
            if (value >= CACHE_PAGE_SIZE && words->count < FRAME_WORDS_MAX &&
                process_image_at(process, value + image->bias) == image &&
                !frame_words_contain(words, value + image->bias))
                words->at[words->count++] = value + image->bias;
        }
    }
}
