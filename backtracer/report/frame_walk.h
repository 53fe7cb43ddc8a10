/*
 * A stack as a reader sees it: each inlined call is a frame of its own, and a stack that is over
 * the limit loses its middle.
 */
#pragma once

#include "backtracer/report/report.h"

struct shown_frame {
    size_t number;
    size_t omitted; /* if not zero, this stands for so many frames and the rest is unset */
    const struct frame *frame;
    const struct source_call *call; /* never NULL, but may be empty */
    bool inlined;
};

struct frame_walk {
    const struct stack *stack;
    size_t gap_start;
    size_t gap_end;
    bool passed_stored_gap;
    size_t number;
    size_t frame;
    size_t call;
};

/* `limit` may be OPTION_UNLIMITED. A `top` that leaves no innermost frame is cut to half. */
void frame_walk_init(struct frame_walk *walk, const struct stack *stack, int64_t limit,
                     int64_t top);

bool frame_walk_next(struct frame_walk *walk, struct shown_frame *shown);

/* The innermost call of a frame that stands alone, and so is not shown as inlined. */
struct shown_frame frame_walk_innermost(const struct frame *frame);
