#include "backtracer/unwind/unwinder.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/unwind/file_cfi.h"
#include "backtracer/unwind/go_frames.h"
#include "backtracer/unwind/guess.h"
#include "backtracer/unwind/memory_cfi.h"

/* Signal frames and coroutines change stacks. A stack that does so more often is a cycle. */
enum {
    STACK_SWITCHES_MAX = 32
};

struct unwinder {
    struct process *process;
    enum option_unwind mode;
    struct memory_cfi *memory_cfi;
    struct file_cfi file_cfi;
    /* Instructions whose rules only libdw can read, as where a return address is signed. */
    uint64_t refused[61];
};

struct unwinder *unwinder_create(struct process *process, enum option_unwind mode)
{
    struct unwinder *unwinder = alloc_zeroed(1, sizeof *unwinder);
    unwinder->process = process;
    unwinder->mode = mode;
    unwinder->memory_cfi = memory_cfi_create(process);
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    file_cfi_deinit(&unwinder->file_cfi);
    memory_cfi_destroy(unwinder->memory_cfi);
    free(unwinder);
}

static uint64_t pc_of(const struct unwind_cursor *cursor)
{
    return cursor->registers.values[arch.pc];
}

/* A return address can be the first byte of the next function, so its call is looked up instead. */
static uint64_t instruction_of(const struct unwind_cursor *cursor)
{
    return pc_of(cursor) - (cursor->kind == SITE_RETURN);
}

static void classify(const struct unwinder *unwinder, struct unwind_cursor *cursor)
{
    cursor->is_signal_return = process_is_executable(unwinder->process, pc_of(cursor)) &&
                               arch.is_signal_return(unwinder->process->memory, pc_of(cursor));
}

void unwinder_start(struct unwinder *unwinder, const struct registers *registers,
                    struct unwind_cursor *cursor)
{
    *cursor = (struct unwind_cursor){*registers, SITE_PC, TRUST_CONTEXT};
    cursor->lacks_frame_pointer = !registers_has(registers, (uint64_t)arch.fp);
    classify(unwinder, cursor);
}

/* A call to a bad address has pushed its return address and nothing more. */
static enum step_result leave_bad_call(struct process *process, struct registers *registers)
{
    bool found = arch.leave_entry(process->memory, registers) &&
                 guess_is_return_address(process, registers->values[arch.pc]);
    return found ? STEP_FOUND_CALLER : STEP_FAILED;
}

/* The rules may count from a frame pointer, which /proc does not give for a sleeping thread. */
static enum step_result step_without_frame_pointer(struct unwinder *unwinder,
                                                   const struct unwind_cursor *frame,
                                                   struct unwind_cursor *caller)
{
    uint64_t instruction = instruction_of(frame);
    struct registers completed = frame->registers;
    enum recovery recovery =
        guess_frame_pointer(unwinder->process, &completed,
                            memory_cfi_function_start(unwinder->memory_cfi, instruction));
    if (recovery == RECOVERY_FAILED ||
        (recovery != RECOVERY_CERTAIN && unwinder->mode == UNWIND_PRECISE))
        return STEP_FAILED;
    enum step_result result =
        memory_cfi_step(unwinder->memory_cfi, instruction, &completed, &caller->registers);
    if (recovery != RECOVERY_CERTAIN)
        caller->trust = TRUST_SCAN;
    caller->may_be_stale |= recovery == RECOVERY_DOUBTFUL;
    if (result != STEP_FAILED)
        return result;
    /* It lacks more, such as a leaf's link register. */
    caller->trust = TRUST_FRAME_POINTER;
    bool found = guess_by_frame_pointer(unwinder->process, &completed, &caller->registers);
    return found ? STEP_FOUND_CALLER : STEP_NOT_COVERED;
}

static enum step_result step_by_tables(struct unwinder *unwinder, const struct unwind_cursor *frame,
                                       struct unwind_cursor *caller)
{
    uint64_t instruction = instruction_of(frame);
    uint64_t *refused = &unwinder->refused[instruction % COUNT_OF(unwinder->refused)];
    enum step_result result = STEP_FAILED;
    if (*refused != instruction)
        result = memory_cfi_step(unwinder->memory_cfi, instruction, &frame->registers,
                                 &caller->registers);
    if (result != STEP_NOT_COVERED && result != STEP_FAILED)
        return result;
    enum step_result by_file = file_cfi_step(&unwinder->file_cfi, unwinder->process, instruction,
                                             &frame->registers, &caller->registers);
    if (result == STEP_FAILED && by_file == STEP_FOUND_CALLER)
        *refused = instruction;
    return by_file == STEP_NOT_COVERED ? result : by_file;
}

static bool is_same_frame(const struct registers *one, const struct registers *other)
{
    return one->values[arch.pc] == other->values[arch.pc] &&
           one->values[arch.sp] == other->values[arch.sp];
}

static enum step_result step_by_guess(struct unwinder *unwinder, const struct unwind_cursor *frame,
                                      struct unwind_cursor *caller)
{
    struct process *process = unwinder->process;
    const struct registers *registers = &frame->registers;
    bool is_in_call = frame->kind == SITE_RETURN;
    if (is_in_call && guess_is_outermost(process, pc_of(frame)))
        return STEP_OUTERMOST;
    caller->trust = TRUST_FRAME_POINTER;
    if (!is_in_call && arch.is_in_leaf && arch.is_in_leaf(process->memory, registers)) {
        caller->registers = *registers;
        if (arch.leave_entry(process->memory, &caller->registers))
            return STEP_FOUND_CALLER;
    }
    /* No call led here: makecontext and its like plant such an address at the root of a stack. */
    bool is_planted = is_in_call && !arch.follows_call(process->memory, pc_of(frame));
    /* The frames of generated code are full of stale return addresses. */
    bool may_scan = unwinder->mode != UNWIND_FAST && !is_planted &&
                    process_image_at(process, instruction_of(frame));

    /* The code comes first: where a function keeps no frame pointer, its caller's skips a frame. */
    struct registers chained = *registers;
    bool has_chain = guess_by_frame_pointer(process, registers, &chained);
    caller->trust = TRUST_SCAN;
    if (may_scan && guess_by_code(process, registers, is_in_call, &caller->registers) &&
        !(has_chain && is_same_frame(&chained, &caller->registers)))
        return STEP_FOUND_CALLER;
    if (has_chain) {
        caller->trust = TRUST_FRAME_POINTER;
        caller->registers = chained;
        return STEP_FOUND_CALLER;
    }
    if (!may_scan)
        return is_planted ? STEP_OUTERMOST : STEP_NOT_COVERED;
    caller->may_be_stale = true;
    return guess_by_scan(process, registers, &caller->registers) ? STEP_FOUND_CALLER
                                                                 : STEP_NOT_COVERED;
}

static enum step_result find_caller(struct unwinder *unwinder, const struct unwind_cursor *frame,
                                    struct unwind_cursor *caller)
{
    struct process *process = unwinder->process;
    caller->kind = SITE_RETURN;
    caller->follows_gap = false;
    caller->is_on_other_stack = false;
    caller->trust = TRUST_CFI;
    if (frame->is_signal_return) {
        caller->kind = SITE_PC;
        bool left = arch.leave_signal_frame(process->memory, &caller->registers, &caller->signal);
        fault_rewind_trap(process->memory, &caller->signal, &caller->registers);
        return left ? STEP_FOUND_CALLER : STEP_FAILED;
    }
    if (frame->kind == SITE_PC && !process_is_executable(process, pc_of(frame)))
        return leave_bad_call(process, &caller->registers);

    enum step_result by_go = go_frames_step(process, frame, caller);
    if (by_go != STEP_NOT_COVERED)
        return by_go;

    /* The tables count from sp. */
    if (arch.guesses_lose_sp && frame->trust == TRUST_FRAME_POINTER &&
        guess_by_frame_pointer(process, &frame->registers, &caller->registers)) {
        caller->trust = TRUST_FRAME_POINTER;
        return STEP_FOUND_CALLER;
    }

    enum step_result result = STEP_NOT_COVERED;
    if (unwinder->mode != UNWIND_FAST || frame->lacks_frame_pointer)
        result = step_by_tables(unwinder, frame, caller);
    if (result == STEP_FAILED && frame->lacks_frame_pointer)
        return step_without_frame_pointer(unwinder, frame, caller);
    /* Without its file, a function that signs its return address has no rules that we can read. */
    if (result == STEP_FAILED && arch.guesses_lose_sp &&
        guess_by_frame_pointer(process, &frame->registers, &(struct registers){0}))
        result = STEP_NOT_COVERED;
    if (result == STEP_NOT_COVERED && unwinder->mode != UNWIND_PRECISE)
        result = step_by_guess(unwinder, frame, caller);
    return result;
}

static bool moves_outward(const struct process *process, const struct unwind_cursor *frame,
                          struct unwind_cursor *caller)
{
    uint64_t from = frame->registers.values[arch.sp];
    uint64_t to = caller->registers.values[arch.sp];
    if (to > from || (to == from && frame->kind == SITE_PC && !frame->is_signal_return))
        return true;
    bool changes_stack = frame->is_signal_return || caller->is_on_other_stack ||
                         memory_map_find(&process->map, from) != memory_map_find(&process->map, to);
    caller->switched_to = to;
    return changes_stack && to != frame->switched_to &&
           ++caller->stack_switches <= STACK_SWITCHES_MAX;
}

enum step_result unwinder_step(struct unwinder *unwinder, struct unwind_cursor *cursor)
{
    struct unwind_cursor caller = *cursor;
    enum step_result result = find_caller(unwinder, cursor, &caller);
    if (result != STEP_FOUND_CALLER)
        return result;
    caller.lacks_frame_pointer &= !registers_has(&caller.registers, (uint64_t)arch.fp);
    /* If a scanned frame is stale, so are its callers, however soundly they follow from it. */
    if (cursor->may_be_stale)
        caller.trust = TRUST_SCAN;
    if (caller.kind == SITE_RETURN)
        caller.registers.values[arch.pc] = arch.strip_signature(pc_of(&caller));
    classify(unwinder, &caller);
    if (caller.kind == SITE_RETURN && !caller.is_signal_return &&
        !process_is_executable(unwinder->process, instruction_of(&caller)))
        return STEP_BAD_RETURN;
    if (!moves_outward(unwinder->process, cursor, &caller))
        return STEP_LOOPED;
    *cursor = caller;
    return STEP_FOUND_CALLER;
}
