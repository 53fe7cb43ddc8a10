/* The constants that a function's code hands on. They can be read when no frame has kept them. */
#pragma once

#include "backtracer/arch/flow.h"
#include "backtracer/inspect/cause/clues.h"

/*
 * The arguments of the call that a frame is at, each 0 unless it is the same by every way there.
 * An address is as the image's file numbers it.
 */
void passed_constants_of_frame(const struct evidence *evidence, size_t number,
                               uint64_t arguments[FLOW_ARGUMENTS]);

/*
 * Appends the addresses in its own image that the function at `address` has in the registers for
 * arguments, at each call or at each end. The second word of a result is in one of those too.
 */
void passed_constants_add_addresses(struct process *process, uint64_t address,
                                    enum flow_control where, struct frame_words *words);
