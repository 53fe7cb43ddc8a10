/* Ways to find a caller where there is no call frame information. What they find is a guess. */
#pragma once

#include "backtracer/arch/registers.h"
#include "backtracer/target/process.h"

enum {
    SCAN_WORDS_MAX = 1024
};

/* Executable, and just after a call or at the signal trampoline. */
bool guess_is_return_address(struct process *process, uint64_t address);

bool guess_by_frame_pointer(struct process *process, const struct registers *frame,
                            struct registers *caller);

/* Takes the return address that lies where the frame's own code puts it. See code_walk.h. */
bool guess_by_code(struct process *process, const struct registers *frame, bool is_in_call,
                   struct registers *caller);

/* Takes the nearest return address that the code does not rule out. It may be a stale one. */
bool guess_by_scan(struct process *process, const struct registers *frame,
                   struct registers *caller);

enum recovery {
    RECOVERY_FAILED,
    RECOVERY_DOUBTFUL,
    RECOVERY_LIKELY,  /* the return address beside it follows a call to this very function */
    RECOVERY_CERTAIN, /* it follows from the function's own code */
};

/*
 * Sets the frame pointer of a frame that lacks it, as that of a sleeping thread does. `entry` is
 * where its function starts, or 0.
 */
enum recovery guess_frame_pointer(struct process *process, struct registers *frame, uint64_t entry);

/*
 * Corrects the sp of a frame that was reached by its callee's frame pointer, if its code agrees.
 * HotSpot's interpreter moves the return address down to make room for variables, and saves its
 * caller's own sp below the frame pointer.
 */
void guess_sp_before_adapter(struct process *process, struct registers *frame);
