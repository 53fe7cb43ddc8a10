/*
 * Machine frames: what the unwinder found, each with the registers that it recovered. A frame
 * knows few of them, so they are packed.
 */
#pragma once

#include "backtracer/unwind/unwinder.h"

struct machine_frame {
    uint64_t pc;
    uint32_t registers_at; /* in the store's `words`, from 1. It is 0 if they were not kept */
    enum site_kind kind : 8;
    enum frame_trust trust : 8;
    bool is_signal_return : 1;
    bool follows_gap : 1;
    bool may_be_stale : 1; /* it follows a scan that nothing confirmed */
};

/* The frames of all stacks. Zeroed, it is empty. */
struct frame_store {
    struct machine_frame *frames;
    size_t count, capacity;
    uint64_t *words; /* for each frame, its registers' `known` and then their values */
    size_t word_count, word_capacity;
};

/* Innermost first. Only the stack that was begun last may grow. */
struct machine_stack {
    struct frame_store *store;
    size_t first, count;
    bool is_cut; /* the walk was stopped, for time, memory or the limit */
};

void frame_store_deinit(struct frame_store *store);
struct machine_stack machine_stack_begin(struct frame_store *store);

/* Returns how many bytes the frame takes. */
size_t machine_stack_push(struct machine_stack *stack, const struct unwind_cursor *cursor,
                          bool keeps_registers);

static inline const struct machine_frame *machine_stack_at(const struct machine_stack *stack,
                                                           size_t index)
{
    return &stack->store->frames[stack->first + index];
}

/* Only the pc, if the others were not kept. */
struct registers machine_stack_registers(const struct machine_stack *stack, size_t index);
