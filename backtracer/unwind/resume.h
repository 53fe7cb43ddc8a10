/*
 * Picks a stack up again beyond code that nothing describes. The frames of such code are full of
 * stale return addresses, so one counts only if its call can have led into that code, and if the
 * tables lead from it to the true end of the stack.
 */
#pragma once

#include "backtracer/unwind/memory_cfi.h"
#include "backtracer/unwind/unwinder.h"

struct resume {
    struct process *process;
    struct memory_cfi *memory_cfi;
    struct unwinder *unwinder;
    /* Like unwinder_step(), but STEP_NOT_COVERED where it would take a guess. */
    enum step_result (*step_soundly)(struct unwinder *unwinder, struct unwind_cursor *cursor);
    size_t wasted_bytes, wasted_candidates, wasted_steps; /* by the searches that have failed */
};

/* Whether the call that `caller` is in can have gone to the frame's code with no frame between. */
bool resume_can_enter(const struct resume *resume, const struct unwind_cursor *frame,
                      const struct unwind_cursor *caller);

/* Finds the nearest such caller whose sp is below `limit`. It leaves `caller` alone on failure. */
bool resume_beyond(struct resume *resume, const struct unwind_cursor *frame, uint64_t limit,
                   struct unwind_cursor *caller);
