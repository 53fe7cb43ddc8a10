/*
 * Measures a frame from its machine code, by following every branch while keeping track of the
 * stack pointer. Calls are stepped over. Nothing is executed, and each walk is bounded.
 */
#pragma once

#include "backtracer/arch/registers.h"
#include "backtracer/target/process.h"

/* Where a frame keeps its caller. */
struct frame_exit {
    uint64_t return_slot;
    uint64_t frame_pointer; /* the caller's, or 0 */
};

enum code_verdict {
    CODE_CONFIRMS,
    CODE_REFUTES,
    CODE_CANNOT_TELL, /* a computed call or jump, or too much code */
};

/* Follows the code from the frame to a return whose address is on the stack. */
bool code_walk_to_return(struct process *process, const struct registers *frame, bool is_in_call,
                         struct frame_exit *exit);

/*
 * Whether the call that pushed `return_address` at `exit->return_slot` leads to this frame, with
 * this stack pointer. It also serves functions that never return. Fills in the rest of `exit`.
 */
enum code_verdict code_walk_from_call(struct process *process, const struct registers *frame,
                                      uint64_t return_address, struct frame_exit *exit);

/* The frame pointer that the function which starts at `entry` has set up by this frame, or 0. */
uint64_t code_walk_frame_pointer(struct process *process, const struct registers *frame,
                                 uint64_t entry);
