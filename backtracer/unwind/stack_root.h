/*
 * Knows the normal ends of a stack that no table marks as one: the code that starts a program or
 * a thread, and whatever a fiber's maker has left in place of a return address.
 */
#pragma once

#include "backtracer/unwind/memory_cfi.h"
#include "backtracer/unwind/unwinder.h"

/* For a frame that has no tables: whether it is the first of the program or of a thread. */
bool stack_root_is_start(struct process *process, const struct unwind_cursor *frame);

/* Whether the frame is known to lie outside the stack that its thread was started on. */
bool stack_root_is_on_fiber(const struct process *process, const struct unwind_cursor *frame);

/* For a caller whose address is not code: whether that is a fiber's end, and not damage. */
bool stack_root_ends_fiber(struct process *process, const struct unwind_cursor *frame,
                           const struct unwind_cursor *caller);

/* makecontext and its like plant such a return address at the root of a stack. */
bool stack_root_follows_no_call(struct process *process, const struct unwind_cursor *frame);

/* Whether `caller` is no caller, but a function that is to run when the frame has returned. */
bool stack_root_is_function(struct process *process, struct memory_cfi *cfi,
                            const struct unwind_cursor *frame, const struct unwind_cursor *caller);

/* Whether a return address that follows no call can be a fiber's root, and need not be damage. */
bool stack_root_may_be_planted(struct process *process, const struct unwind_cursor *frame);
