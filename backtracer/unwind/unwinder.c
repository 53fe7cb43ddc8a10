#include "backtracer/unwind/unwinder.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/unwind/code_walk.h"
#include "backtracer/unwind/go_frames.h"
#include "backtracer/unwind/guess.h"
#include "backtracer/unwind/hotspot_frames.h"
#include "backtracer/unwind/jit_cfi.h"
#include "backtracer/unwind/memory_cfi.h"
#include "backtracer/unwind/php_jit.h"
#include "backtracer/unwind/resume.h"
#include "backtracer/unwind/stack_root.h"

/* Signal frames and coroutines change stacks. A stack that does so more often is a cycle. */
enum {
    STACK_SWITCHES_MAX = 32
};

struct unwinder {
    struct process *process;
    enum option_unwind mode;
    struct memory_cfi *memory_cfi;
    struct file_cfi file_cfi;
    struct jit_cfi jit_cfi;
    struct hotspot_frames hotspot;
    struct resume resume;
    /* Instructions whose rules only libdw can read, as where a return address is signed. */
    uint64_t refused[61];
    /* Generated ones whose code has added nothing to their frame pointer. It is slow to follow. */
    uint64_t chained[61];
    /* Return addresses that follow a call in executable code, and return from no signal. */
    uint64_t plain_returns[1021];
};

static enum step_result step_soundly(struct unwinder *unwinder, struct unwind_cursor *cursor);

struct unwinder *unwinder_create(struct process *process, enum option_unwind mode)
{
    struct unwinder *unwinder = alloc_zeroed(1, sizeof *unwinder);
    unwinder->process = process;
    unwinder->mode = mode;
    unwinder->memory_cfi = memory_cfi_create(process);
    unwinder->resume = (struct resume){process, unwinder->memory_cfi, unwinder, step_soundly};
    return unwinder;
}

void unwinder_use_debug_frames(struct unwinder *unwinder, struct debug_frame_source source)
{
    unwinder->file_cfi.source = source;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    file_cfi_deinit(&unwinder->file_cfi);
    jit_cfi_deinit(&unwinder->jit_cfi);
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

static bool is_known_plain(const struct unwinder *unwinder, const struct unwind_cursor *cursor)
{
    uint64_t pc = pc_of(cursor);
    return pc && cursor->kind == SITE_RETURN &&
           unwinder->plain_returns[pc % COUNT_OF(unwinder->plain_returns)] == pc;
}

static void classify(struct unwinder *unwinder, struct unwind_cursor *cursor)
{
    struct process *process = unwinder->process;
    uint64_t pc = pc_of(cursor);
    cursor->is_signal_return = false;
    if (is_known_plain(unwinder, cursor) || !process_is_executable(process, pc))
        return;
    cursor->is_signal_return = arch.is_signal_return(process->memory, pc);
    if (cursor->kind == SITE_RETURN && !cursor->is_signal_return &&
        process_is_executable(process, instruction_of(cursor)) &&
        !stack_root_follows_no_call(process, cursor))
        unwinder->plain_returns[pc % COUNT_OF(unwinder->plain_returns)] = pc;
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
    if (result == STEP_NOT_COVERED && stack_root_is_start(unwinder->process, frame))
        return STEP_OUTERMOST;
    if (!process_image_at(unwinder->process, instruction))
        return jit_cfi_step(&unwinder->jit_cfi, unwinder->process, instruction, &frame->registers,
                            &caller->registers)
                   ? STEP_FOUND_CALLER
                   : STEP_NOT_COVERED;
    enum step_result by_file = file_cfi_step(&unwinder->file_cfi, unwinder->process, instruction,
                                             &frame->registers, &caller->registers);
    if (result == STEP_FAILED && by_file == STEP_FOUND_CALLER)
        *refused = instruction;
    return by_file == STEP_NOT_COVERED ? result : by_file;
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
    struct unwind_cursor with_pointer = *frame;
    with_pointer.registers = completed;
    enum step_result result = step_by_tables(unwinder, &with_pointer, caller);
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

static bool is_same_frame(const struct registers *one, const struct registers *other)
{
    return one->values[arch.pc] == other->values[arch.pc] &&
           one->values[arch.sp] == other->values[arch.sp];
}

/* The code comes first: where a function keeps no frame pointer, its caller's skips a frame. */
static bool step_by_code_or_chain(struct process *process, const struct unwind_cursor *frame,
                                  bool reads_code, struct unwind_cursor *caller)
{
    struct registers chained = frame->registers;
    bool has_chain = guess_by_frame_pointer(process, &frame->registers, &chained);
    caller->trust = TRUST_SCAN;
    if (reads_code &&
        guess_by_code(process, &frame->registers, frame->kind == SITE_RETURN, &caller->registers) &&
        !(has_chain && is_same_frame(&chained, &caller->registers)))
        return true;
    if (has_chain) {
        caller->trust = TRUST_FRAME_POINTER;
        caller->registers = chained;
    }
    return has_chain;
}

static enum step_result leave_generated_code(struct unwinder *unwinder,
                                             const struct unwind_cursor *frame,
                                             struct unwind_cursor *caller)
{
    struct process *process = unwinder->process;
    if (php_jit_step(process, unwinder->memory_cfi, &frame->registers, &caller->registers)) {
        caller->trust = TRUST_SCAN;
        return STEP_FOUND_CALLER;
    }
    uint64_t *chained = &unwinder->chained[pc_of(frame) % COUNT_OF(unwinder->chained)];
    struct unwind_cursor own = *frame;
    if (frame->trust == TRUST_FRAME_POINTER)
        guess_sp_before_adapter(process, &own.registers);
    if (!step_by_code_or_chain(process, &own, *chained != pc_of(frame), caller))
        return resume_beyond(&unwinder->resume, frame, UINT64_MAX, caller) ? STEP_FOUND_CALLER
                                                                           : STEP_NOT_COVERED;
    if (caller->trust != TRUST_FRAME_POINTER)
        return STEP_FOUND_CALLER;
    *chained = pc_of(frame);
    /* If the code keeps no frame pointer, this was that of some native function beyond it. */
    if (process_image_at(process, pc_of(caller)) &&
        !resume_can_enter(&unwinder->resume, frame, caller)) {
        caller->follows_gap = true;
        resume_beyond(&unwinder->resume, frame, caller->registers.values[arch.sp], caller);
    }
    return STEP_FOUND_CALLER;
}

static enum step_result step_by_guess(struct unwinder *unwinder, const struct unwind_cursor *frame,
                                      struct unwind_cursor *caller)
{
    struct process *process = unwinder->process;
    const struct registers *registers = &frame->registers;
    bool is_in_call = frame->kind == SITE_RETURN;
    bool is_fast = unwinder->mode == UNWIND_FAST;
    if (is_fast && stack_root_is_start(process, frame))
        return STEP_OUTERMOST;
    caller->trust = TRUST_FRAME_POINTER;
    if (!is_in_call && arch.is_in_leaf && arch.is_in_leaf(process->memory, registers)) {
        caller->registers = *registers;
        if (arch.leave_entry(process->memory, &caller->registers))
            return STEP_FOUND_CALLER;
    }
    if (!is_fast && !process_image_at(process, instruction_of(frame)))
        return leave_generated_code(unwinder, frame, caller);
    bool is_root = stack_root_follows_no_call(process, frame);
    if (step_by_code_or_chain(process, frame, !is_fast && !is_root, caller))
        return STEP_FOUND_CALLER;
    if (is_root && stack_root_may_be_planted(process, frame))
        return STEP_OUTERMOST;
    if (is_fast || is_root)
        return is_fast ? STEP_NOT_COVERED : STEP_NO_CALL;

    /* A fiber may start in a stub that calls and never returns. Above it lies anything. */
    bool is_on_fiber = stack_root_is_on_fiber(process, frame);
    if (is_on_fiber && is_in_call &&
        code_walk_to_return(process, registers, true, &(struct frame_exit){0}) == CODE_REFUTES)
        return STEP_OUTERMOST;
    caller->may_be_stale = true;
    if (guess_by_scan(process, registers, &caller->registers) ||
        resume_beyond(&unwinder->resume, frame, UINT64_MAX, caller))
        return STEP_FOUND_CALLER;
    bool has_null_chain =
        registers_has(registers, (uint64_t)arch.fp) && !registers->values[arch.fp];
    return is_on_fiber && has_null_chain ? STEP_OUTERMOST : STEP_NOT_COVERED;
}

static enum step_result find_caller(struct unwinder *unwinder, const struct unwind_cursor *frame,
                                    bool may_guess, struct unwind_cursor *caller)
{
    struct process *process = unwinder->process;
    caller->registers.assumed = 0;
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
    if (!process_image_at(process, instruction_of(frame)) &&
        hotspot_frames_step(&unwinder->hotspot, process, frame, caller))
        return STEP_FOUND_CALLER;

    /* The rules there are for the function's own callers, of which a fiber's root has none. */
    if (!is_known_plain(unwinder, frame) && stack_root_follows_no_call(process, frame) &&
        stack_root_is_on_fiber(process, frame) &&
        memory_cfi_function_start(unwinder->memory_cfi, instruction_of(frame)))
        return STEP_OUTERMOST;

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
    if (result == STEP_NOT_COVERED && may_guess)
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

static enum step_result step(struct unwinder *unwinder, bool may_guess,
                             struct unwind_cursor *cursor)
{
    struct unwind_cursor caller = *cursor;
    enum step_result result = find_caller(unwinder, cursor, may_guess, &caller);
    if (result != STEP_FOUND_CALLER)
        return result;
    caller.lacks_frame_pointer &= !registers_has(&caller.registers, (uint64_t)arch.fp);
    /* If a scanned frame is stale, so are its callers, however soundly they follow from it. */
    if (cursor->may_be_stale)
        caller.trust = TRUST_SCAN;
    if (caller.kind == SITE_RETURN)
        caller.registers.values[arch.pc] = arch.strip_signature(pc_of(&caller));
    classify(unwinder, &caller);
    bool is_plain = is_known_plain(unwinder, &caller);
    if (!is_plain && caller.kind == SITE_RETURN && !caller.is_signal_return &&
        !process_is_executable(unwinder->process, instruction_of(&caller)))
        return stack_root_ends_fiber(unwinder->process, cursor, &caller) ? STEP_OUTERMOST
                                                                         : STEP_BAD_RETURN;
    if (caller.trust == TRUST_CFI &&
        (!is_plain || stack_root_is_on_fiber(unwinder->process, cursor)) &&
        stack_root_is_function(unwinder->process, unwinder->memory_cfi, cursor, &caller))
        return stack_root_may_be_planted(unwinder->process, &caller) ? STEP_OUTERMOST
                                                                     : STEP_NO_CALL;
    if (!moves_outward(unwinder->process, cursor, &caller))
        return STEP_LOOPED;
    *cursor = caller;
    return STEP_FOUND_CALLER;
}

/* Debian's musl has no tables, so no stack would reach its end there without the code's help. */
static enum step_result step_soundly(struct unwinder *unwinder, struct unwind_cursor *cursor)
{
    struct unwind_cursor frame = *cursor;
    enum step_result result = step(unwinder, false, cursor);
    const struct image *image = process_image_at(unwinder->process, instruction_of(&frame));
    if (result != STEP_NOT_COVERED || frame.follows_gap || !image ||
        image != process_libc(unwinder->process) ||
        !guess_by_code(unwinder->process, &frame.registers, frame.kind == SITE_RETURN,
                       &cursor->registers))
        return result;
    cursor->kind = SITE_RETURN;
    classify(unwinder, cursor);
    return STEP_FOUND_CALLER;
}

enum step_result unwinder_step(struct unwinder *unwinder, struct unwind_cursor *cursor)
{
    return step(unwinder, unwinder->mode != UNWIND_PRECISE, cursor);
}
