#include "backtracer/inspect/runtimes/php/evaluators.h"

#include "backtracer/arch/arch.h"
#include "backtracer/unwind/php_jit.h"

enum {
    INTERPRETER_SIZE_MAX = 1024 * 1024,
    SEARCHED_BYTES_MAX = 1024, /* an evaluator's frame and its starter's take about 400 */
    SKIPPED_MAX = 8,           /* evaluators in a row whose calls have returned */
};

void php_evaluators_deinit(struct php_evaluators *evaluators)
{
    memory_cfi_destroy(evaluators->cfi);
}

static bool is_in_interpreter(const struct php_evaluators *evaluators, uint64_t instruction)
{
    return instruction - evaluators->interpreter < INTERPRETER_SIZE_MAX &&
           memory_cfi_function_start(evaluators->cfi, instruction) == evaluators->interpreter;
}

static bool is_interpreter(const struct php_evaluators *evaluators, size_t index)
{
    const struct machine_frame *frame = machine_stack_at(evaluators->stack, index);
    return is_in_interpreter(evaluators, frame->pc - (frame->kind == SITE_RETURN));
}

/* gcc moves its unlikely paths away, to a nameless part that begins with the frame already made. */
static bool may_be_cold_part(const struct php_evaluators *evaluators, size_t index)
{
    struct registers frame = machine_stack_registers(evaluators->stack, index), caller = frame;
    if (index + 1 >= evaluators->stack->count || !frame.values[arch.sp])
        return false;
    uint64_t sp = machine_stack_registers(evaluators->stack, index + 1).values[arch.sp];
    uint64_t start = memory_cfi_function_start(evaluators->cfi, frame.values[arch.pc] - 1);
    return start && memory_cfi_step(evaluators->cfi, start, &frame, &caller) == STEP_FOUND_CALLER &&
           caller.values[arch.sp] == sp &&
           php_jit_leave_interpreter(evaluators->cfi, evaluators->interpreter, &frame)
                   .values[arch.sp] == sp;
}

static bool may_evaluate(const struct php_evaluators *evaluators, size_t index)
{
    const struct machine_frame *frame = machine_stack_at(evaluators->stack, index);
    const struct image *image = process_image_at(evaluators->process, frame->pc);
    if (!image)
        return process_is_executable(evaluators->process, frame->pc);
    return image == process_image_at(evaluators->process, evaluators->interpreter) &&
           (is_interpreter(evaluators, index) || may_be_cold_part(evaluators, index));
}

/* The starter needs it afterwards, so it is in its frame or in a register that was saved. */
static bool was_started_for(const struct php_evaluators *evaluators, size_t index, uint64_t entry)
{
    const struct machine_stack *stack = evaluators->stack;
    if (index + 1 >= stack->count)
        return false;
    struct registers starter = machine_stack_registers(stack, index + 1);
    for (int i = 0; i < REGISTER_COUNT; i++) {
        if ((starter.known & arch.preserved & REGISTER_BIT(i)) && starter.values[i] == entry)
            return true;
    }
    uint64_t start = machine_stack_registers(stack, index).values[arch.sp];
    uint64_t end = machine_stack_registers(stack, MIN(index + 2, stack->count - 1)).values[arch.sp];
    uint64_t size = start && end > start ? MIN(end - start, SEARCHED_BYTES_MAX) : 0;
    for (uint64_t offset = 0, word; offset < size; offset += sizeof word) {
        if (page_cache_read_word(evaluators->process->memory, start + offset, &word) &&
            word == entry)
            return true;
    }
    return false;
}

/* Goes from `*next` by `step`, which is 1 or, to go inward, SIZE_MAX. */
static size_t find_evaluator(const struct php_evaluators *evaluators, size_t *next, size_t step,
                             uint64_t entry, int skips)
{
    while (*next < evaluators->stack->count) {
        size_t index = *next;
        *next += step;
        if (!may_evaluate(evaluators, index))
            continue;
        if (was_started_for(evaluators, index, entry))
            return index;
        if (!skips--)
            break;
    }
    return SCRIPT_UNPAIRED;
}

/*
 * This is the better way, because an evaluator outlives its calls while their variables are freed,
 * and may have saved the address of one that is further out.
 */
static bool pair_inward(const struct php_evaluators *evaluators, struct php_calls *calls)
{
    size_t next = evaluators->stack->count - 1, machine = SCRIPT_UNPAIRED;
    for (size_t i = calls->count; i--;) {
        struct php_call *call = &calls->all[i];
        if (call->entry && !call->is_on_other_stack) {
            machine = find_evaluator(evaluators, &next, SIZE_MAX, call->entry, SKIPPED_MAX);
            if (machine == SCRIPT_UNPAIRED)
                return false;
        }
        call->frame.machine = machine;
    }
    return true;
}

/* For when the outer end of either stack is missing. It stops at the first doubt. */
static void pair_outward(const struct php_evaluators *evaluators, struct php_calls *calls)
{
    size_t next = 0, paired = 0;
    for (size_t i = 0; i < calls->count && !calls->all[i].is_on_other_stack; i++) {
        if (!calls->all[i].entry)
            continue;
        size_t machine = find_evaluator(evaluators, &next, 1, calls->all[i].entry, 0);
        if (machine == SCRIPT_UNPAIRED)
            break;
        while (paired <= i)
            calls->all[paired++].frame.machine = machine;
    }
    while (paired < calls->count)
        calls->all[paired++].frame.machine = SCRIPT_UNPAIRED;
}

bool php_evaluators_pair(const struct php_evaluators *evaluators, struct php_calls *calls)
{
    if (evaluators->stack->is_cut || calls->why_cut || !pair_inward(evaluators, calls))
        pair_outward(evaluators, calls);
    return calls->count && calls->all[0].frame.machine != SCRIPT_UNPAIRED;
}

/* Only in the hybrid interpreter is an instruction's handler a label, and not a function. */
static bool is_hybrid_op(const struct php_evaluators *evaluators, uint64_t op)
{
    uint64_t handler;
    return page_cache_read_word(evaluators->process->memory, op + PHP_OP_HANDLER, &handler) &&
           is_in_interpreter(evaluators, handler);
}

uint32_t php_evaluators_line(const struct php_evaluators *evaluators,
                             const struct php_engine *engine, const struct php_call *call)
{
    size_t index = call->frame.machine;
    if (!is_interpreter(evaluators, index))
        return 0;
    for (size_t i = 0; i <= index; i++) {
        if (machine_stack_at(evaluators->stack, i)->trust > TRUST_CFI ||
            (i < index && may_evaluate(evaluators, i)))
            return 0;
    }
    /* On each CPU they are the last two that a callee preserves for general use. */
    struct registers registers = machine_stack_registers(evaluators->stack, index);
    for (int i = REGISTER_COUNT - 2; i >= 0; i--) {
        uint64_t pair = REGISTER_BIT(i) | REGISTER_BIT(i + 1);
        if ((registers.known & arch.preserved & pair) == pair &&
            registers.values[i] == call->address &&
            is_hybrid_op(evaluators, registers.values[i + 1]))
            return php_line_at(engine, call->function, registers.values[i + 1]);
    }
    return 0;
}
