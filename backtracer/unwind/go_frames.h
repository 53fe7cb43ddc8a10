/* Go's frames, which its own tables describe, and which cross between stacks. */
#pragma once

#include "backtracer/unwind/unwinder.h"

/* STEP_NOT_COVERED at once for any other code. `caller` starts as a copy of `frame`. */
enum step_result go_frames_step(struct process *process, const struct unwind_cursor *frame,
                                struct unwind_cursor *caller);
