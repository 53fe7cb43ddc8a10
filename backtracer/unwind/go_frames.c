#include "backtracer/unwind/go_frames.h"

enum step_result go_frames_step(struct process *process, const struct unwind_cursor *frame,
                                struct unwind_cursor *caller)
{
    (void)process, (void)frame, (void)caller;
    return STEP_NOT_COVERED;
}
