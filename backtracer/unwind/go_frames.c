/*
 * The table gives each frame's size. A few functions of the runtime move sp to another stack; for
 * those, the sp that the size counts from is first fetched from where the runtime keeps it.
 */
#include "backtracer/unwind/go_frames.h"

#include "backtracer/arch/arch.h"
#include "backtracer/unwind/go/frame_layout.h"

enum {
    PROLOGUE_SIZE = 16,  /* by then, a function that moves sp has set its frame pointer */
    EPILOGUE_STEP = 4,   /* the instruction that gives back its frame is no longer */
    C_CALL_SIZE_MAX = 96 /* how far asmcgocall lowers sp, with alignment */
};

struct go_step {
    struct process *process;
    struct go_code code;
    const struct unwind_cursor *frame;
    struct unwind_cursor *caller;
    uint64_t sp;
};

static enum step_result leave(const struct go_step *step, uint64_t sp)
{
    struct registers caller;
    if (!sp || !go_layout_leave(&step->code, &step->frame->registers, sp, &caller))
        return STEP_FAILED;
    step->caller->registers = caller;
    step->caller->is_on_other_stack = sp != step->sp;
    return STEP_FOUND_CALLER;
}

static enum step_result leave_systemstack(const struct go_step *step)
{
    struct go_stacks stacks;
    bool is_known = go_stacks_at(step->code.module, step->sp, &stacks);
    if (is_known && !goroutine_holds(&stacks.user, step->sp) &&
        (step->frame->kind == SITE_RETURN || step->sp == stacks.system.sp))
        return leave(step, stacks.user.sp);
    /* It calls only once it has switched. */
    return step->frame->kind == SITE_PC ? leave(step, step->sp) : STEP_FAILED;
}

/* mcall and morestack never return: the scheduler may drop the goroutine, and take up another. */
static enum step_result leave_scheduler(const struct go_step *step)
{
    struct go_stacks stacks;
    if (!go_stacks_at(step->code.module, step->sp, &stacks))
        return STEP_OUTERMOST;
    const struct goroutine *user = &stacks.user;
    if (goroutine_holds(user, step->sp))
        return leave(step, step->sp);
    uint64_t argument;
    if (step->code.role == GO_MCALL &&
        (!page_cache_read_word(step->process->memory, step->sp + go_layout_first_argument,
                               &argument) ||
         argument != user->address))
        return STEP_OUTERMOST;
    /* morestack is called before its caller has a frame. */
    struct go_code resumed;
    if (!goroutine_holds(user, user->sp) || !go_code_at(step->process, user->pc - 1, &resumed) ||
        !arch.follows_call(step->process->memory, user->pc) ||
        (step->code.role == GO_MORESTACK && resumed.frame_size))
        return STEP_OUTERMOST;

    struct registers *caller = &step->caller->registers;
    caller->known = 0;
    registers_set(caller, arch.pc, user->pc);
    registers_set(caller, arch.sp, user->sp);
    registers_set(caller, arch.fp, user->fp);
    go_layout_set_link(caller, user->lr);
    step->caller->is_on_other_stack = true;
    return STEP_FOUND_CALLER;
}

static enum step_result leave_call_to_c(const struct go_step *step)
{
    struct go_stacks stacks;
    struct go_c_call call;
    bool is_known = go_stacks_at(step->code.module, step->sp, &stacks);
    if (is_known && goroutine_holds(&stacks.user, step->sp))
        return leave(step, step->sp);
    /* It may not have written its record yet. */
    if (step->frame->kind == SITE_PC)
        return leave(step, is_known ? stacks.user.sp : step->sp);
    if (!go_layout_read_c_call(&step->code, step->sp, &call))
        return STEP_NOT_COVERED;
    if (!call.goroutine && call.place - step->sp <= C_CALL_SIZE_MAX)
        return leave(step, call.place);
    if (is_known && call.goroutine == stacks.user.address)
        return leave(step, stacks.user.stack_high - call.place);
    return STEP_FAILED;
}

/* It has a frame on each stack, and its frame pointer is that of the one on C's. */
static enum step_result leave_callback(const struct go_step *step)
{
    struct go_stacks stacks;
    if (!go_stacks_at(step->code.module, step->sp, &stacks) ||
        !goroutine_holds(&stacks.user, step->sp))
        return leave(step, step->sp);
    uint64_t sp = go_layout_sp_by_frame_pointer(&step->code, &step->frame->registers);
    if (sp >= stacks.system.sp && !goroutine_holds(&stacks.user, sp))
        return leave(step, sp);
    /* A panic has given up C's frames, and the runtime has written over them since. */
    step->caller->follows_gap = true;
    if (leave(step, step->sp) != STEP_FOUND_CALLER)
        return STEP_FAILED;
    /* Here the goroutine's stack has only a placeholder for asmcgocall, with a frame of its size.
     */
    struct unwind_cursor placeholder = *step->caller;
    const uint64_t *values = placeholder.registers.values;
    struct go_step next = {step->process, .frame = &placeholder, step->caller, values[arch.sp]};
    if (go_code_at(step->process, values[arch.pc], &next.code) &&
        next.code.role == GO_PLACEHOLDER && next.code.frame_size >= 0)
        return leave(&next, next.sp);
    return STEP_FOUND_CALLER;
}

/* Such as those that call the vDSO, or a signal handler of C's. */
static enum step_result leave_moved_frame(const struct go_step *step)
{
    const struct go_code *code = &step->code;
    bool is_at_either_end = step->frame->kind == SITE_PC &&
                            (!code->frame_size || code->pc - code->function.entry < PROLOGUE_SIZE ||
                             go_table_frame_size(&code->module->table, &code->function,
                                                 code->pc + EPILOGUE_STEP) < code->frame_size);
    if (is_at_either_end)
        return leave(step, step->sp);
    uint64_t sp = go_layout_sp_by_frame_pointer(code, &step->frame->registers);
    return code->frame_size && sp ? leave(step, sp) : STEP_NOT_COVERED;
}

static enum step_result leave_injected_call(const struct go_step *step)
{
    if (leave(step, step->sp) != STEP_FOUND_CALLER)
        return STEP_FAILED;
    struct registers *interrupted = &step->caller->registers;
    go_layout_undo_injection(step->process->memory, interrupted);
    struct signal_info signal;
    bool is_bad_call;
    if (step->code.role != GO_SIGPANIC ||
        !go_fault_at(step->code.module, interrupted->values[arch.pc], step->sp, &signal,
                     &is_bad_call) ||
        !is_bad_call)
        step->caller->kind = SITE_PC;
    return STEP_FOUND_CALLER;
}

enum step_result go_frames_step(struct process *process, const struct unwind_cursor *frame,
                                struct unwind_cursor *caller)
{
    struct go_step step = {process, .frame = frame, caller, frame->registers.values[arch.sp]};
    uint64_t instruction = frame->registers.values[arch.pc] - (frame->kind == SITE_RETURN);
    if (!go_code_at(process, instruction, &step.code) || step.code.frame_size < 0)
        return STEP_NOT_COVERED;
    const struct go_function *function = &step.code.function;
    if (function->is_outermost && step.code.role != GO_SIGNAL_ENTRY)
        return STEP_OUTERMOST;
    if (arch.guesses_lose_sp && frame->trust == TRUST_FRAME_POINTER)
        return STEP_NOT_COVERED;
    if (step.code.role == GO_PREEMPTION || step.code.role == GO_SIGPANIC)
        return leave_injected_call(&step);
    /* A wrapper between Go's two calling conventions has the name of what it wraps. */
    if (!function->writes_sp)
        return leave(&step, step.sp);

    switch (step.code.role) {
    case GO_SYSTEMSTACK:
        return leave_systemstack(&step);
    case GO_MCALL:
    case GO_MORESTACK:
        return leave_scheduler(&step);
    case GO_CALL_TO_C:
        return leave_call_to_c(&step);
    case GO_CALLBACK:
        return leave_callback(&step);
    default:
        return leave_moved_frame(&step);
    }
}
