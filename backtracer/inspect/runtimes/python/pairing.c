#include "backtracer/inspect/runtimes/python/pairing.h"

#include "backtracer/arch/arch.h"
#include "backtracer/unwind/memory_cfi.h"

enum {
    EVALUATOR_FRAME_MAX = 4096
};

static bool pair_by_anchors(struct python *python, struct python_chain *chain, size_t thread)
{
    size_t machine = 0;
    for (size_t i = 0; i < chain->count; i++) {
        struct python_frame *frame = &chain->frames[i];
        if (!i || frame->anchor != frame[-1].anchor) {
            size_t holder = script_frame_holding(python->reading, thread, frame->anchor);
            if (holder == SCRIPT_UNPAIRED || holder < machine || !python_spend(python, 1))
                return i > 0;
            machine = holder;
        }
        frame->script.machine = machine;
    }
    return true;
}

static bool is_in_evaluator(struct python *python, const struct machine_frame *frame)
{
    const struct image *image = python->reading->image;
    uint64_t instruction = frame->pc - (frame->kind == SITE_RETURN);
    if (instruction < python->evaluator || instruction >= image->end)
        return false;
    uint64_t *start = address_table_get(&python->function_starts, instruction);
    if (!start) {
        if (!python->cfi)
            python->cfi = memory_cfi_create(python->reading->inspection->process);
        start = arena_alloc(&python->scratch, sizeof *start);
        *start = memory_cfi_function_start(python->cfi, instruction);
        address_table_put(&python->function_starts, instruction, start);
    }
    return *start == python->evaluator;
}

/* Whether a machine frame has `value` in a register or in its part of the stack. */
static bool refers_to(const struct python *python, const struct machine_stack *stack, size_t index,
                      uint64_t value)
{
    struct registers registers = machine_stack_registers(stack, index);
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        if (registers_has(&registers, i) && registers.values[i] == value)
            return true;
    uint64_t sp = registers.values[arch.sp];
    uint64_t size = machine_stack_registers(stack, index + 1).values[arch.sp] - sp;
    for (uint64_t at = 0; size <= EVALUATOR_FRAME_MAX && at < size; at += sizeof value)
        if (python_word(python, sp, (int64_t)at) == value)
            return true;
    return false;
}

/*
 * To 3.10, a call of the evaluator runs one frame, and has its address at hand. The search goes
 * inward, because a callee has saved copies of its callers' registers.
 */
static bool pair_by_references(struct python *python, struct python_chain *chain, size_t thread)
{
    const struct machine_stack *stack =
        &python->reading->inspection->snapshot->selected[thread].stack;
    if (!stack->count || !python_spend(python, stack->count))
        return false;

    /* The evaluator's cold part is a function of its own, but returns to the same places. */
    CLEANUP(address_table_deinit) struct address_table returns = {0};
    for (size_t i = 0; i + 1 < stack->count; i++)
        if (is_in_evaluator(python, machine_stack_at(stack, i)))
            address_table_put(&returns, machine_stack_at(stack, i + 1)->pc, chain);

    size_t left = chain->count;
    for (size_t i = stack->count - 1; i > 0 && left; i--)
        if (address_table_get(&returns, machine_stack_at(stack, i)->pc) &&
            refers_to(python, stack, i - 1, chain->frames[left - 1].address))
            chain->frames[--left].script.machine = i - 1;

    for (size_t i = 0; left && i < chain->count; i++)
        chain->frames[i].script.machine = SCRIPT_UNPAIRED;
    return !left;
}

bool python_pair(struct python *python, struct python_chain *chain, size_t thread)
{
    return python->layout.minor < 11 ? pair_by_references(python, chain, thread)
                                     : pair_by_anchors(python, chain, thread);
}
