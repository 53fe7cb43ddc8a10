#include "backtracer/report/identity/culprit.h"

#include <fnmatch.h>

#include "backtracer/report/script_frames.h"

static const struct frame *callee_of(const struct stack *stack, const struct frame *frame)
{
    return frame > stack->frames && !frame[-1].is_gap ? frame - 1 : NULL;
}

/* The entry points that the toolchain links into the program have no source. */
static bool is_entry_point(const struct frame *frame, const struct frame *callee)
{
    const char *called = callee ? frame_call(callee)->function : NULL;
    return called && !frame_call(frame)->file &&
           (fnmatch("__libc_start_main*", called, 0) == 0 ||
            fnmatch("std::rt::lang_start*", called, 0) == 0);
}

/* Generated code that has a name and runs no script may be another compiler's. */
static bool is_jit_code(const struct frame *frame, const struct frame *callee)
{
    const struct site *site = frame->site;
    bool runs_script = callee && callee->site->script && callee->site->address == site->address;
    return !site->image && !site->script && !site->is_signal_return &&
           (!frame_call(frame)->function || runs_script);
}

bool culprit_is_evaluator(const struct stack *stack, const struct frame *frame)
{
    return frame_is_evaluator(frame) || is_jit_code(frame, callee_of(stack, frame));
}

bool culprit_is_runtime(const struct stack *stack, const struct frame *frame, bool has_scripts)
{
    return (has_scripts && culprit_is_evaluator(stack, frame)) ||
           frame_owner(frame) != OWNER_PROGRAM || is_entry_point(frame, callee_of(stack, frame));
}

bool culprit_is_programs_own(const struct stack *stack, const struct frame *frame, bool has_scripts)
{
    return !frame->is_gap &&
           (frame->site->image || frame->site->script || frame_call(frame)->function) &&
           !culprit_is_runtime(stack, frame, has_scripts);
}

const struct frame *stack_culprit(const struct stack *stack)
{
    bool has_scripts = script_frames_find(stack, 0) < stack->count;
    size_t first = 0;
    for (size_t i = 0; i < stack->count; i++)
        first = stack->frames[i].is_fault ? i : first;
    for (size_t i = first; i < stack->count; i++) {
        if (culprit_is_programs_own(stack, &stack->frames[i], has_scripts))
            return &stack->frames[i];
    }
    return NULL;
}

const struct frame *report_culprit(const struct report *report)
{
    return report->thread_count ? stack_culprit(&report->threads[0]->stack) : NULL;
}
