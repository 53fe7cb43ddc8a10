/*
 * A script's frames among the native ones. They stand after the tail calls that their machine frame
 * made and before the calls that were inlined in it, so an inlined call is always followed by what
 * holds it. The first of them carries that frame's `is_fault` and `follows_gap`.
 */
#pragma once

#include "backtracer/report/stack.h"

/* Moves each of `scripts` to its place by its index, or if it is unpaired, to the end. */
void script_frames_insert(struct stack *stack, struct stack *scripts);

/* The reverse. The caller owns the result's frames. */
struct stack script_frames_take(struct stack *stack);

/* The index of the first one from `start` on, or the stack's count. */
size_t script_frames_find(const struct stack *stack, size_t start);

/* True if neither is a script's, or both are at one place in one script. */
bool script_sites_match(const struct site *one, const struct site *other);

/* In the image of a script's runtime, or in a bridge by which scripts call C. */
bool frame_is_evaluator(const struct frame *frame);
