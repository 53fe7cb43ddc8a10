/*
 * Measures a frame from its machine code, by following every branch while keeping track of the
 * stack pointer and its copies. Calls are stepped over. Nothing is executed, and each walk is
 * bounded.
 */
#pragma once

#include "backtracer/arch/effect.h"
#include "backtracer/target/process.h"

/* Where a frame keeps its caller. */
struct frame_exit {
    uint64_t return_slot;
    uint64_t frame_pointer;            /* the caller's, or 0 */
    uint64_t values[EFFECT_REGISTERS]; /* what its other registers seem to be, or 0 */
};

enum code_verdict {
    CODE_CONFIRMS,
    CODE_REFUTES,
    CODE_CANNOT_TELL, /* a computed call or jump, or too much code */
};

/* Follows the code from the frame to a return whose address is on the stack, or refutes that. */
enum code_verdict code_walk_to_return(struct process *process, const struct registers *frame,
                                      bool is_in_call, struct frame_exit *exit);

/*
 * Whether the call that pushed `return_address` at `exit->return_slot` leads to this frame, with
 * this stack pointer. It also serves functions that never return. Fills in the rest of `exit`.
 */
enum code_verdict code_walk_from_call(struct process *process, const struct registers *frame,
                                      uint64_t return_address, struct frame_exit *exit);

/*
 * Whether the function that was called there can have jumped to the frame's code: by a computed
 * tail call, or as an interpreter does that lends its own frame.
 */
bool code_walk_jumps_away(struct process *process, const struct registers *frame,
                          uint64_t return_address, uint64_t return_slot);

/* The frame pointer that the function which starts at `entry` has set up by this frame, or 0. */
uint64_t code_walk_frame_pointer(struct process *process, const struct registers *frame,
                                 uint64_t entry);
